package builtin

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/signet-k8s/signet/internal/reconcile/builtin/cascade"
	"github.com/signet-k8s/signet/internal/reconcile/byowner"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// debounce delays an owner's reconcile, so that dependents that come or go together cost it one write.
const debounce = 200 * time.Millisecond

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// trigger is a source by which an object is queued without an event.
type trigger struct{ queue atomic.Pointer[queue] }

func (t *trigger) start(_ context.Context, q queue) error {
	t.queue.Store(&q)
	return nil
}

// enqueue may be called only for an object that has been reconciled, since the queue exists by then.
func (t *trigger) enqueue(name client.ObjectKey) {
	(*t.queue.Load()).Add(ctrl.Request{NamespacedName: name})
}

// enqueueOwners queues an owner when it gains or loses a dependent. A dependent that changes owner gets its reference
// first and its partition later, so a change of either counts. So does any change of a deleted dependent, which may be
// a keep mark that ends its owner's wait.
func enqueueOwners(
	owner, dependent *stamp.Resource, partitionLabel string, deletionOf func(types.UID) *cascade.Deletion,
) handler.EventHandler {
	enqueue := func(obj client.Object, q queue) {
		for _, ref := range obj.GetOwnerReferences() {
			if dependent.OwnerFor(ref) != owner {
				continue
			}
			if d := deletionOf(ref.UID); d != nil {
				d.NoteChange()
			}
			q.AddAfter(ctrl.Request{NamespacedName: owner.ID(obj.GetNamespace(), ref.Name).NamespacedName}, debounce)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(e.Object, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if e.ObjectOld.GetDeletionTimestamp() != nil ||
				!equality.Semantic.DeepEqual(e.ObjectOld.GetOwnerReferences(), e.ObjectNew.GetOwnerReferences()) ||
				e.ObjectOld.GetLabels()[partitionLabel] != e.ObjectNew.GetLabels()[partitionLabel] ||
				lifecycle.IsPaused(e.ObjectOld) != lifecycle.IsPaused(e.ObjectNew) {
				enqueue(e.ObjectOld, q)
				enqueue(e.ObjectNew, q)
			}
		},
	}
}

// enqueueUnreferenced queues the dependents that name an owner, when that owner is created or deleted.
func enqueueUnreferenced(owner, dependent *stamp.Resource, unreferenced *byowner.Index[stamp.ID]) handler.EventHandler {
	enqueue := func(obj client.Object, q queue) {
		for _, key := range unreferenced.Dependents(stamp.ID{
			Resource: owner, NamespacedName: client.ObjectKeyFromObject(obj),
		}) {
			if key.Resource == dependent {
				q.AddAfter(ctrl.Request{NamespacedName: key.NamespacedName}, debounce)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(e.Object, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(e.Object, q) },
	}
}
