// Package report shows the state of a Builtin ring's objects: in a condition where that harms nobody, and otherwise
// in Events.
//
//	state.go      says what the condition is, and where it belongs, without I/O
//	trial.go      finds whether a kind can take a condition
//	condition.go  writes it
//	records.go    remembers what has been reported
//	reporter.go   chooses between the condition and an Event
package report

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// eventAge is the age up to which an object gets an Event for being stamped. Without a limit, each handover would send
// one for every object.
const eventAge = time.Minute

// Config is what a Reporter uses.
type Config struct {
	Ring string
	// Client must be uncached.
	Client  client.Client
	Objects *objects.Client
	Records *Records
	// Events returns the Sender, which is named after the member's current Lease.
	Events func() events.Sender
}

// Reporter reports on the objects of one resource.
type Reporter struct {
	conditions *conditionWriter
	records    *Records
	events     func() events.Sender
}

// New returns a Reporter. Each resource needs its own, because it remembers what the kind can take.
func New(c Config) *Reporter {
	conditions := &conditionWriter{
		ring: c.Ring, objects: c.Objects, contests: c.Records.contests,
		// Without the lock, a condition could land on an object that has just left the Ring.
		status: lifecycle.NewStatusPatcher(c.Client, c.Client).WithOptimisticLock(),
		trial:  &trial{dryRun: lifecycle.NewStatusPatcher(client.NewDryRunClient(c.Client), c.Client).WithOptimisticLock()},
	}
	return &Reporter{conditions: conditions, records: c.Records, events: c.Events}
}

// Report keeps the object's condition, or sends an Event where it cannot have one.
func (r *Reporter) Report(ctx context.Context, obj *stamp.Object, s State) (result lifecycle.Result, _ error) {
	last := r.records.of(obj)
	next := last
	next.state, next.deleting = s.digest(), obj.DeletionTimestamp != nil
	changed := next.state != last.state

	var err error
	usesEvents := true
	switch known := r.conditions.trial.current(); {
	case obj.Resource.ReportsWithEvents || known == atomicList:
		if !last.cleared && !next.deleting {
			next.cleared = true
			err = r.conditions.remove(ctx, obj)
		}
	case !obj.Resource.HasStatus || known == dropped:
	case changed || last.version != obj.ResourceVersion:
		next.cleared, usesEvents = false, false
		next.version, result.RequeueAfter, err = r.conditions.ensure(ctx, obj, s, last.refused)
	}
	next.refused = last.refused && result.RequeueAfter > 0
	switch {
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

	routine := s.Reason == v1alpha1.ReasonStamped && last.state == 0 && time.Since(obj.CreationTimestamp.Time) > eventAge
	if changed && (next.deleting || ((usesEvents || next.refused) && !routine)) {
		r.events().Send(ctx, events.Event{
			Regarding: events.Reference(obj.Resource.GroupVersionKind(), obj),
			Warning:   s.Reason == v1alpha1.ReasonOwnerNotFound,
			Reason:    s.Reason,
			Note:      s.Message,
		})
	}
	r.records.last.Set(obj.ID(), next)
	return result, nil
}
