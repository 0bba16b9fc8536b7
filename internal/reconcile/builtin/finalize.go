package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// reasonDeletionTimedOut is used only in an Event, because the object is then gone.
const reasonDeletionTimedOut = "DeletionTimedOut"

// minDeletionTime is allowed for a deletion's passes even if its timeout ran out while it had no holder.
const minDeletionTime = 5 * time.Second

var errNotListed = errors.New("the API server has not listed them")

func (a *actuator) Delete(ctx context.Context, obj *object) (lifecycle.DeleteResult, error) {
	return a.finalize(ctx, obj, false)
}

// finalize deletes an owner's dependents, unless it is paused, and releases it when they are gone or its time is up.
// Each pass takes two calls: the first asks for a list, and the second follows its arrival. Only the release can return
// an error, because a retry's back-off could run past the timeout.
func (a *actuator) finalize(ctx context.Context, obj *object, paused bool) (lifecycle.DeleteResult, error) {
	if len(a.resource.Dependents) == 0 || slices.Contains(obj.Finalizers, metav1.FinalizerOrphanDependents) {
		return a.release(ctx, obj)
	}
	d := a.deletions.Get(obj.UID)
	if d == nil {
		d = &deletion{key: a.key(obj), firstSeen: time.Now()}
		a.deletions.Set(obj.UID, d)
	}
	if d.finished {
		return a.release(ctx, obj)
	}
	deadline := a.resource.DeletionDeadline(&obj.ObjectMeta)

	result := outcome{err: errNotListed}
	list, outdated := d.takeList()
	if list != nil {
		pass, cancel := context.WithDeadline(ctx, later(deadline, time.Now().Add(minDeletionTime)))
		defer cancel()
		result = (&cascade{actuator: a, root: obj, deletion: d, paused: paused}).run(pass, list)
	}
	if result.err == nil && len(result.remaining) == 0 {
		d.finished = true
		return a.release(ctx, obj)
	}
	// While passes make progress, nothing is reported, because most owners are gone before anyone could read it.
	if list == nil || (result.progressed && time.Now().Before(later(deadline, d.firstSeen.Add(minDeletionTime)))) {
		if wait := time.Until(later(deadline, a.requestList(d, obj).Add(batch.LongestWait+minDeletionTime))); wait > 0 {
			return after(wait), nil
		}
	}

	s := waitingState(obj, result, paused)
	if result.err != nil {
		ctrl.LoggerFrom(ctx).Error(nil, "Could not delete all dependents", "reason", objects.Describe(result.err))
	}
	if ctx.Err() == nil && time.Now().After(deadline) {
		a.emit(ctx, obj, state{reasonDeletionTimedOut, "Released at its timeout; the rest is left to the garbage collector. " + s.message})
		d.finished = true
		metrics.DeletionTimeouts.WithLabelValues(a.rules.Ring.Name).Inc()
		return a.release(ctx, obj)
	}
	s.message += fmt.Sprintf(", until %s at the latest", deadline.UTC().Format(time.RFC3339))
	_, _ = a.report(ctx, obj, s) // For a deletion, it falls back on an Event instead of failing.
	if outdated {
		return after(debounce), nil
	}
	// The deletion of a direct dependent queues its owner. Deeper ones are polled for, ever less often.
	poll := min(max(time.Since(stamp.DeletionBegan(&obj.ObjectMeta))/4, time.Second/2), 30*time.Second)
	return after(min(poll, time.Until(deadline))), nil
}

// release removes the finalizer itself, because the Reconciler would not write in the storage version. It keeps the
// deletion's state, because that may fail. prune drops it later.
func (a *actuator) release(ctx context.Context, obj *object) (lifecycle.DeleteResult, error) {
	a.forget(a.key(obj))
	if err := a.objects.RemoveFinalizer(ctx, a.stampObject(obj), v1alpha1.ObjectFinalizer(a.rules.Ring.Name)); err != nil {
		return lifecycle.DeleteResult{}, fmt.Errorf("removing the finalizer: %w", err)
	}
	return lifecycle.DeleteResult{}, nil
}

func after(wait time.Duration) lifecycle.DeleteResult {
	return lifecycle.DeleteResult{Result: lifecycle.Result{RequeueAfter: max(wait, time.Millisecond)}}
}

func waitingState(obj *object, result outcome, paused bool) state {
	s := state{v1alpha1.ReasonDeletingDependents, "Waiting for " + enumerate(result.remaining)}
	if result.err != nil {
		s.message = "Could not delete all dependents: " + objects.Describe(result.err)
	}
	if paused {
		s = state{v1alpha1.ReasonPaused, pausedMessage(obj) + ". " + s.message}
	}
	return s
}

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
