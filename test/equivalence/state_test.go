package equivalence_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// kinds are those that the Rings list.
var kinds = []schema.GroupVersionKind{
	appsv1.SchemeGroupVersion.WithKind("Deployment"),
	appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
	appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	appsv1.SchemeGroupVersion.WithKind("ControllerRevision"),
	batchv1.SchemeGroupVersion.WithKind("CronJob"),
	batchv1.SchemeGroupVersion.WithKind("Job"),
	corev1.SchemeGroupVersion.WithKind("Pod"),
	corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"),
	corev1.SchemeGroupVersion.WithKind("ConfigMap"),
	corev1.SchemeGroupVersion.WithKind("Service"),
}

// state is the objects of one namespace.
type state []client.Object

// finding is something that is not as it should be, or not yet.
type finding struct{ subject, detail string }

func readState(ctx context.Context, from client.Reader, namespace string) (s state, err error) {
	for _, kind := range kinds {
		empty, err := cluster.Client.Scheme().New(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err != nil {
			return nil, err
		}
		list := empty.(client.ObjectList)
		if err := from.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(obj runtime.Object) error {
			s = append(s, obj.(client.Object))
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// nameOf returns Kind/name, with a star for the random part of a generated name.
func nameOf(obj client.Object) string {
	kind, name := reflect.TypeOf(obj).Elem().Name(), obj.GetName()
	if prefix := obj.GetGenerateName(); prefix != "" && len(name) == len(prefix)+5 {
		name = prefix + "*"
	}
	return kind + "/" + name
}

// unfinished returns the objects on which a controller, the garbage collector or the kubelet has work to do.
func (s state) unfinished() (found []finding) {
	for _, obj := range s {
		dangles := slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return !slices.ContainsFunc(s, func(owner client.Object) bool { return owner.GetUID() == ref.UID })
		})
		switch {
		case obj.GetDeletionTimestamp() != nil:
			found = append(found, finding{
				nameOf(obj), fmt.Sprint("is being deleted, with the finalizers ", obj.GetFinalizers()),
			})
		case dangles:
			found = append(found, finding{nameOf(obj), "refers to an owner that has gone"})
		case !finished(obj):
			found = append(found, finding{nameOf(obj), "has a status that is behind its spec"})
		}
	}
	return found
}

func finished(obj client.Object) bool {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		status := obj.Status
		return status.ObservedGeneration == obj.Generation &&
			allEqual(*obj.Spec.Replicas, status.Replicas, status.UpdatedReplicas, status.AvailableReplicas)
	case *appsv1.ReplicaSet:
		status := obj.Status
		return status.ObservedGeneration == obj.Generation &&
			allEqual(*obj.Spec.Replicas, status.Replicas, status.AvailableReplicas)
	case *appsv1.StatefulSet:
		status := obj.Status
		return status.ObservedGeneration == obj.Generation && status.CurrentRevision == status.UpdateRevision &&
			allEqual(*obj.Spec.Replicas, status.Replicas, status.UpdatedReplicas, status.AvailableReplicas)
	case *batchv1.Job:
		if *obj.Spec.Suspend {
			return len(obj.Status.Conditions) > 0
		}
		return obj.Status.CompletionTime != nil
	case *batchv1.CronJob:
		return len(obj.Status.Active) == 0 && !obj.Status.LastScheduleTime.Equal(&longAgo)
	case *corev1.Pod:
		return obj.Status.Phase == finalPhase(obj)
	}
	return true
}

func allEqual(want int32, counts ...int32) bool {
	return !slices.ContainsFunc(counts, func(n int32) bool { return n != want })
}
