package lifecycle

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// IsPaused reports whether an object has the label signet.dev/paused, with any value but "false".
func IsPaused(obj metav1.Object) bool {
	value, ok := obj.GetLabels()[v1alpha1.LabelPaused]
	return ok && value != "false"
}

// paused reads owners uncached before a deletion, which could not be taken back, and where the cache
// lacks them: an owner and its dependents may have been created paused a moment ago.
func (r *Reconciler[T]) paused(ctx context.Context, obj T) (bool, error) {
	if IsPaused(obj) {
		return true, nil
	}
	for _, example := range r.opts.Owners {
		references, err := r.owners.references(obj, example)
		if err != nil {
			return false, err
		}
		for _, ref := range references {
			owner, err := deepCopy(example), ErrOwnerNotFound
			if obj.GetDeletionTimestamp() == nil {
				err = r.owners.read(ctx, r.mgr.GetClient(), obj, ref, owner)
			}
			if errors.Is(err, ErrOwnerNotFound) {
				err = r.owners.read(ctx, r.mgr.GetAPIReader(), obj, ref, owner)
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

// onPauseChange enqueues an owner's dependents when it is paused or no longer is.
func (r *Reconciler[T]) onPauseChange() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	return handler.Funcs{
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			if IsPaused(e.ObjectOld) != IsPaused(e.ObjectNew) {
				r.enqueueDependents(ctx, e.ObjectNew, q.Add)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			if IsPaused(e.Object) {
				r.enqueueDependents(ctx, e.Object, q.Add)
			}
		},
	}
}

// enqueueDependents scans a namespace's cache. Pausing is too rare to be worth an index.
func (r *Reconciler[T]) enqueueDependents(ctx context.Context, owner client.Object, enqueue func(reconcile.Request)) {
	list, err := r.blankList()
	if err == nil {
		err = r.mgr.GetCache().List(ctx, list, client.InNamespace(owner.GetNamespace()), client.UnsafeDisableDeepCopy)
	}
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			if slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }) {
				enqueue(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
			}
			return nil
		})
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not pass an owner's pause on to its dependents", "owner", client.ObjectKeyFromObject(owner))
	}
}

func (r *Reconciler[T]) blankList() (client.ObjectList, error) {
	kind := r.kind.GroupVersion().WithKind(r.kind.Kind + "List")
	var list client.ObjectList
	switch client.Object(r.example).(type) {
	case *unstructured.Unstructured:
		list = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata:
		list = &metav1.PartialObjectMetadataList{}
	default:
		typed, err := r.mgr.GetScheme().New(kind)
		if err != nil {
			return nil, err
		}
		list = typed.(client.ObjectList)
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	return list, nil
}
