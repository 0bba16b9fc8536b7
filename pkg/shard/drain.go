package shard

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/notfound"
)

// drainer answers the drains of the member's objects. It has watches of its own, because the
// controllers need not watch every kind of the Ring, or every object of a kind.
type drainer struct {
	member   *Member
	client   metadata.Interface
	watches  map[schema.GroupResource]*drainWatch
	watching sync.WaitGroup
	wake     chan struct{}
	// answered holds the versions that were answered, until the watch has caught up.
	answered map[types.UID]string
}

type drainWatch struct {
	mapping *meta.RESTMapping
	stores  []toolscache.Store
	stop    context.CancelFunc
	// unserved is set once the API server has stopped serving the mapping's version.
	unserved atomic.Bool
}

func (m *Member) answerDrains(ctx context.Context) {
	fenced, err := metadata.NewForConfigAndClient(m.Manager.GetConfig(), m.httpClient)
	if err != nil {
		m.runnables.fail(err)
		return
	}
	d := &drainer{member: m, client: fenced, watches: map[schema.GroupResource]*drainWatch{}, wake: make(chan struct{}, 1)}
	defer d.watching.Wait()

	retry := time.NewTicker(2 * time.Second)
	defer retry.Stop()
	for watched := (*v1alpha1.Ring)(nil); ; {
		now := m.gate.snapshot()
		if now.ring != nil && now.ring != watched {
			d.watch(ctx, now.ring.Spec.Resources)
			watched = now.ring
		}
		d.answerAll(ctx)
		select {
		case <-now.changed:
		case <-d.wake:
		case <-retry.C:
			m.gate.liftOldBars()
			watched = nil // A CRD may have arrived, or changed its versions.
		case <-ctx.Done():
			return
		}
	}
}

// watch follows the requests on exactly these resources, as far as they are served.
func (d *drainer) watch(ctx context.Context, resources []v1alpha1.Resource) {
	for name, w := range d.watches {
		if !slices.ContainsFunc(resources, func(r v1alpha1.Resource) bool { return r.GroupResource() == name }) {
			w.stop()
			delete(d.watches, name)
		}
	}
	for _, res := range resources {
		name := res.GroupResource()
		switch w := d.watches[name]; {
		case w == nil:
			if mapping, err := mappingOf(d.member.GetRESTMapper(), name); err == nil {
				d.watches[name] = d.startWatch(ctx, mapping)
			}
		case w.unserved.Load():
			if mapping, err := d.member.rediscover(name); err == nil {
				w.stop()
				d.watches[name] = d.startWatch(ctx, mapping)
			}
		}
	}
}

func (d *drainer) startWatch(ctx context.Context, mapping *meta.RESTMapping) *drainWatch {
	w := &drainWatch{mapping: mapping}
	ctx, w.stop = context.WithCancel(ctx)
	wake := func(any) {
		select {
		case d.wake <- struct{}{}:
		default:
		}
	}
	for _, namespace := range d.member.cachedNamespaces(mapping) {
		informer := metadatainformer.NewFilteredMetadataInformer(d.client, mapping.Resource, namespace, 0, nil, func(opts *metav1.ListOptions) {
			opts.LabelSelector = d.member.feeds.labels.drain + "=" + v1alpha1.DrainRequested
		}).Informer()
		// Neither call can fail before the informer has run.
		_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
			if apierrors.IsNotFound(err) {
				w.unserved.Store(true)
			}
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		})
		_, _ = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, obj any) { wake(obj) }})
		w.stores = append(w.stores, informer.GetStore())
		d.watching.Go(func() { informer.RunWithContext(ctx) })
	}
	return w
}

func (d *drainer) answerAll(ctx context.Context) {
	answered := map[types.UID]string{}
	for _, w := range d.watches {
		for _, store := range w.stores {
			for _, item := range store.List() {
				obj := item.(*metav1.PartialObjectMetadata)
				if d.answered[obj.UID] == obj.ResourceVersion || d.answer(ctx, w.mapping, obj) {
					answered[obj.UID] = obj.ResourceVersion
				}
			}
		}
	}
	d.answered = answered
}

// answer releases an object if it is this member's and nothing is working on it. It reports whether
// that version needs no further look.
func (d *drainer) answer(ctx context.Context, mapping *meta.RESTMapping, obj *metav1.PartialObjectMetadata) bool {
	names, key := d.member.feeds.labels, objectKey{mapping.GroupVersionKind.GroupKind(), client.ObjectKeyFromObject(obj)}
	ctx, end, ok := d.member.gate.beginRelease(ctx, key, names.entryOf(obj).partition, obj.ResourceVersion)
	if !ok {
		return false
	}
	defer end()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()

	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: obj.ResourceVersion, Labels: map[string]string{names.drain: v1alpha1.DrainReleased},
	}})
	if err == nil {
		_, err = d.client.Resource(mapping.Resource).Namespace(obj.Namespace).Patch(ctx, obj.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil && !apierrors.IsConflict(err) && !notfound.Object(err, obj.Name) {
		d.member.log.Error(err, "Could not answer a drain; retrying", "kind", key.kind.String(), "object", key.String())
		return false
	}
	return true
}
