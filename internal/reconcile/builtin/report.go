package builtin

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// eventAge is the age up to which an object gets an Event for being stamped. Without a limit, each handover would send
// one for every object.
const eventAge = time.Minute

// state is the reason and message of an object's condition or Event.
type state struct{ reason, message string }

// reportRecord is what was last reported of an object. It is needed because status is not cached.
type reportRecord struct {
	uid   types.UID
	state uint64
	// version is the resourceVersion at which the object had its condition.
	version  string
	deleting bool
	// refused is whether the API server refused the condition.
	refused bool
	// cleared is whether the object is known to have no condition of Signet's.
	cleared bool
}

var digestSeed = maphash.MakeSeed()

func (s state) digest() uint64 { return maphash.Comparable(digestSeed, s) | 1 }

// lastReport is empty if the last one was about an earlier object of the same name.
func (a *actuator) lastReport(obj *object) reportRecord {
	if last := a.reported.Get(a.key(obj)); last.uid == obj.UID {
		return last
	}
	return reportRecord{uid: obj.UID}
}

// report keeps the object's condition, or sends an Event where it cannot have one.
func (a *actuator) report(ctx context.Context, obj *object, s state) (result lifecycle.Result, _ error) {
	last := a.lastReport(obj)
	next := last
	next.state, next.deleting = s.digest(), obj.DeletionTimestamp != nil
	changed := next.state != last.state

	var err error
	usesEvents := true
	switch known := a.trial.current(); {
	case a.resource.ReportsWithEvents || known == atomicList:
		if !last.cleared && !next.deleting {
			next.cleared, err = true, a.removeCondition(ctx, obj)
		}
	case !a.resource.HasStatus || known == dropped:
	case changed || last.version != obj.ResourceVersion:
		next.cleared, usesEvents = false, false
		next.version, result.RequeueAfter, err = a.ensureCondition(ctx, obj, s, last.refused)
	}
	switch next.refused = last.refused && result.RequeueAfter > 0; {
	case apierrors.IsConflict(err) || notfound.Object(err, obj.Name):
		return lifecycle.Result{}, nil // The newer version is on its way.
	case errors.Is(err, errUseEvents):
		next.version, usesEvents = obj.ResourceVersion, true
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || (err != nil && next.deleting):
		// A schema or a webhook refuses the condition, perhaps only until the status has other fields.
		// A deletion is polled anyway, and must say what it waits for whatever the error.
		next.refused = true
	case err != nil:
		return lifecycle.Result{}, err
	case result.RequeueAfter > 0 && !next.deleting:
		return result, nil // The condition is only postponed, so no Event is needed in its place.
	}

	routine := s.reason == v1alpha1.ReasonStamped && last.state == 0 && time.Since(obj.CreationTimestamp.Time) > eventAge
	if changed && (next.deleting || ((usesEvents || next.refused) && !routine)) {
		a.emit(ctx, obj, s)
	}
	a.reported.Set(a.key(obj), next)
	return result, nil
}

func (r *ring) events() events.Sender {
	return events.ForRing(r.member.GetClient(), r.rules.Ring.Name, "builtin", r.member.LeaseName())
}

func (a *actuator) emit(ctx context.Context, obj *object, s state) {
	a.events().Send(ctx, events.Event{
		Regarding: events.Reference(a.resource.GroupVersionKind(), &obj.ObjectMeta), Reason: s.reason, Note: s.message,
		Warning: slices.Contains([]string{v1alpha1.ReasonOwnerNotFound, v1alpha1.ReasonContested, reasonDeletionTimedOut, reasonReleaseFailed}, s.reason),
	})
}
