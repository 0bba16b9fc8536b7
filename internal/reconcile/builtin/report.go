package builtin

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/notfound"
	"github.com/signet-k8s/signet/internal/reconcile/events"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// newsPeriod is how long after its creation an object's being stamped is worth an Event. Otherwise
// each handover would send one for every object.
const newsPeriod = time.Minute

// state is what there is to say about an object.
type state struct{ reason, message string }

// report keeps the object's condition, or sends an Event where it cannot have one.
func (a *actuator) report(ctx context.Context, obj *object, s state) (result lifecycle.Result, _ error) {
	last := a.notes.get(a.key(obj), obj.UID)
	next := last
	next.state, next.deleting = s.digest(), obj.DeletionTimestamp != nil
	news := next.state != last.state

	var err error
	switch {
	case a.resource.ReportsWithEvents && last.state == 0 && !next.deleting:
		err = a.removeCondition(ctx, obj)
	case a.usesEvents.Load():
	case news || last.version != obj.ResourceVersion:
		next.version, result.RequeueAfter, err = a.keepCondition(ctx, obj, s, last.refused)
	}
	switch next.refused = last.refused && result.RequeueAfter > 0; {
	case apierrors.IsConflict(err) || notfound.Object(err, obj.Name):
		return lifecycle.Result{}, nil // The newer version is on its way.
	case errors.Is(err, lifecycle.ErrStatusUnsupported):
		a.usesEvents.Store(true)
		ctrl.LoggerFrom(ctx).V(1).Info("Using Events for this kind", "reason", err.Error())
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || (err != nil && next.deleting):
		// A schema or a webhook refuses the condition, perhaps only until the status has other fields.
		// A deletion is polled anyway, and must say what it waits for whatever the error.
		next.refused = true
	case err != nil:
		return lifecycle.Result{}, err
	case result.RequeueAfter > 0 && !next.deleting:
		return result, nil // The condition is only put off, so no Event stands in for it.
	}

	routine := s.reason == v1alpha1.ReasonStamped && last.state == 0 && time.Since(obj.CreationTimestamp.Time) > newsPeriod
	if news && (next.deleting || ((a.usesEvents.Load() || next.refused) && !routine)) {
		a.emit(ctx, obj, s)
	}
	a.notes.put(a.key(obj), next)
	return result, nil
}

func (r *ring) events() events.Sender {
	return events.Sender{Client: r.member.GetClient(), Ring: r.rules.Ring.Name, Controller: "builtin", Instance: r.member.LeaseName()}
}

func (a *actuator) emit(ctx context.Context, obj *object, s state) {
	a.events().Send(ctx, events.Event{
		Regarding: events.Reference(a.resource, &obj.ObjectMeta), Reason: s.reason, Note: s.message,
		Warning: slices.Contains([]string{v1alpha1.ReasonOwnerNotFound, v1alpha1.ReasonContested, reasonDeletionTimedOut, reasonReleaseFailed}, s.reason),
	})
}
