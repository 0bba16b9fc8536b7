package main

import (
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

var podList = metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}

var workloadLists = []metav1.TypeMeta{
	{APIVersion: "apps/v1", Kind: "DeploymentList"}, {APIVersion: "apps/v1", Kind: "ReplicaSetList"}, podList,
}

// history has every Deployment, ReplicaSet and Pod that the workloads' namespace has had, even for a moment.
type history struct {
	mu      sync.Mutex
	objects map[types.UID]record
}

type record struct {
	isPod, relabelled  bool
	partition, version string
}

// follow watches until ctx ends.
func (h *history) follow(ctx context.Context, c client.WithWatch) error {
	h.objects = map[types.UID]record{}
	for _, kind := range workloadLists {
		fromCache := &client.ListOptions{Namespace: workloads, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
		events, err := c.Watch(ctx, &metav1.PartialObjectMetadataList{TypeMeta: kind}, fromCache)
		if err != nil {
			return err
		}
		go func() {
			for event := range events.ResultChan() {
				if obj, ok := event.Object.(metav1.Object); ok { // After an error, caughtUp fails.
					h.note(obj, kind == podList)
				}
			}
		}()
	}
	return nil
}

func (h *history) note(obj metav1.Object, isPod bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	partition := obj.GetLabels()[v1alpha1.PartitionLabel(workloads)]
	last, known := h.objects[obj.GetUID()]
	h.objects[obj.GetUID()] = record{
		isPod: isPod, relabelled: last.relabelled || (known && partition != last.partition),
		partition: partition, version: obj.GetResourceVersion(),
	}
}

// caughtUp returns an error unless the watches have shown each object as it is now.
func (h *history) caughtUp(ctx context.Context, c client.Reader) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, kind := range workloadLists {
		list := &metav1.PartialObjectMetadataList{TypeMeta: kind}
		if err := c.List(ctx, list, client.InNamespace(workloads)); err != nil {
			return err
		}
		for _, obj := range list.Items {
			if h.objects[obj.UID].version != obj.ResourceVersion {
				return fmt.Errorf("the watch has not shown version %s of %s", obj.ResourceVersion, obj.Name)
			}
		}
	}
	return nil
}

func (h *history) totals() (pods, relabelled int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.objects {
		if r.isPod {
			pods++
		}
		if r.relabelled {
			relabelled++
		}
	}
	return pods, relabelled
}
