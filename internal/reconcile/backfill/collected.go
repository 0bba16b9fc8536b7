package backfill

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/reconcile/events"
	"github.com/signet-k8s/signet/internal/stamp"
)

// collected is a deleted object that had Signet's reference. The garbage collector may have taken it
// for that reason, and leaves no trace of its own.
type collected struct {
	dependent corev1.ObjectReference
	owner     key
	ownerUID  types.UID
}

func (r *runner) noteDeletion(obj *stamp.Object) {
	ref := r.rules.OwnReference(obj)
	if ref == nil {
		return
	}
	// With Signet's finalizer on the owner, the Builtin member deletes the dependent and sends the Event.
	res := obj.Resource.OwnerFor(*ref)
	if res == nil || res.Finalizer == v1alpha1.ObjectFinalizer(r.rules.Ring.Name) {
		return
	}
	owner := key{res, types.NamespacedName{Name: ref.Name}}
	if res.Namespaced {
		owner.Namespace = obj.Namespace
	}
	r.collected.Add(collected{events.Reference(obj.Resource, &obj.ObjectMeta), owner, ref.UID})
}

// reportCollected sends an Event unless the owner lives, in which case the deletion had another cause.
func (r *runner) reportCollected(ctx context.Context, c collected) {
	owner, err := r.get(ctx, c.owner)
	if err != nil || (owner != nil && owner.UID == c.ownerUID && !owner.Deleting()) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	events.Sender{Client: r.client, Ring: r.rules.Ring.Name, Controller: "backfill", Instance: "leader"}.Send(ctx, events.Event{
		Regarding: events.Reference(c.owner.resource, &metav1.ObjectMeta{Namespace: c.owner.Namespace, Name: c.owner.Name, UID: c.ownerUID}),
		Related:   &c.dependent, Reason: events.ReasonDependentDeleted,
		Note: fmt.Sprintf("Its dependent %s/%s has been deleted too. Ring %s had set the ownerReference", c.dependent.Kind, c.dependent.Name, r.rules.Ring.Name),
	})
}
