package lifecycle

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// IsPaused reports whether an object has the label signet.dev/paused, with any value but "false".
func IsPaused(obj metav1.Object) bool {
	value, ok := obj.GetLabels()[v1alpha1.LabelPaused]
	return ok && value != "false"
}

// paused reports whether obj, or an owner of one of those kinds, is paused. Owners are read uncached
// before a deletion, which cannot be undone, and if the cache lacks them, as it may just after their creation.
func (r *OwnerResolver) paused(ctx context.Context, obj client.Object, kinds []client.Object) (bool, error) {
	if IsPaused(obj) {
		return true, nil
	}
	for _, example := range kinds {
		references, err := r.references(obj, example)
		if err != nil {
			return false, err
		}
		for _, ref := range references {
			owner, err := deepCopy(example), ErrOwnerNotFound
			if obj.GetDeletionTimestamp() == nil {
				err = r.read(ctx, r.client, obj, ref, owner)
			}
			if errors.Is(err, ErrOwnerNotFound) {
				err = r.read(ctx, r.live, obj, ref, owner)
			}
			if err != nil && !errors.Is(err, ErrOwnerNotFound) {
				return false, err
			} else if err == nil && IsPaused(owner) {
				return true, nil
			}
		}
	}
	return false, nil
}

// onPauseChange enqueues an owner's dependents of example's kind when the owner is paused or resumed.
// It scans the cache of the owner's namespace, because pausing is too rare to be worth an index.
func onPauseChange(mgr manager.Manager, example client.Object, kind schema.GroupVersionKind) handler.EventHandler {
	enqueueDependents := func(ctx context.Context, owner client.Object, q queue) {
		list, err := newList(mgr.GetScheme(), example, kind.GroupVersion().WithKind(kind.Kind+"List"))
		if err == nil {
			err = mgr.GetCache().List(ctx, list, client.InNamespace(owner.GetNamespace()), client.UnsafeDisableDeepCopy)
		}
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				obj := item.(client.Object)
				if slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
					return ref.UID == owner.GetUID()
				}) {
					q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
				}
				return nil
			})
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "Could not pass an owner's pause on to its dependents", "owner",
				client.ObjectKeyFromObject(owner))
		}
	}
	return handler.Funcs{
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			if IsPaused(e.ObjectOld) != IsPaused(e.ObjectNew) {
				enqueueDependents(ctx, e.ObjectNew, q)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			if IsPaused(e.Object) {
				enqueueDependents(ctx, e.Object, q)
			}
		},
	}
}

// newList returns an empty list in the same form as example: typed, unstructured or metadata only.
func newList(scheme *runtime.Scheme, example client.Object, kind schema.GroupVersionKind) (client.ObjectList, error) {
	var list client.ObjectList
	switch example.(type) {
	case *unstructured.Unstructured:
		list = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata:
		list = &metav1.PartialObjectMetadataList{}
	default:
		typed, err := scheme.New(kind)
		if err != nil {
			return nil, err
		}
		list = typed.(client.ObjectList)
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	return list, nil
}
