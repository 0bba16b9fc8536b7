package backfill

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// deletedDependent is a deleted object that had Signet's reference. The garbage collector may have deleted it
// for that reason, and leaves no trace of its own.
type deletedDependent struct {
	dependent corev1.ObjectReference
	owner     stamp.ID
	ownerUID  types.UID
}

// deletionEvents tells owners of the dependents that were deleted with them.
type deletionEvents struct {
	rules   stamp.Stamper
	objects *objects.Client
	events  events.Sender
	due     workqueue.TypedInterface[deletedDependent]
}

func (e deletionEvents) add(obj *stamp.Object) {
	for _, ref := range e.rules.OwnReferences(obj) {
		// With Signet's finalizer on the owner, the Builtin member deletes the dependent and sends the Event.
		if res := obj.Resource.OwnerFor(ref); res != nil && res.Finalizer != v1alpha1.ObjectFinalizer(e.rules.Ring.Name) {
			e.due.Add(deletedDependent{
				events.Reference(obj.Resource.GroupVersionKind(), &obj.ObjectMeta), res.ID(obj.Namespace, ref.Name), ref.UID,
			})
		}
	}
}

// send sends an Event unless the owner lives, in which case the deletion had another cause.
func (e deletionEvents) send(ctx context.Context, d deletedDependent) {
	owner, err := get(ctx, e.objects, d.owner)
	if err != nil || (owner != nil && owner.UID == d.ownerUID && !owner.Deleting()) {
		return
	}
	e.events.Send(ctx, events.Event{
		Regarding: events.Reference(d.owner.Resource.GroupVersionKind(), &metav1.ObjectMeta{
			Namespace: d.owner.Namespace, Name: d.owner.Name, UID: d.ownerUID,
		}),
		Related: &d.dependent, Reason: events.ReasonDependentDeleted,
		Note: fmt.Sprintf("Its dependent %s/%s has been deleted too. Ring %s had set the ownerReference", d.dependent.Kind,
			d.dependent.Name, e.rules.Ring.Name),
	})
}
