package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// reasonDeletionTimedOut is an Event's only: by then there is no object to hold a condition.
const reasonDeletionTimedOut = "DeletionTimedOut"

func (a *actuator) Delete(ctx context.Context, obj *object) (lifecycle.DeleteResult, error) {
	return a.finalize(ctx, obj, false)
}

// finalize deletes an owner's dependents, unless it is paused, and releases it when they are gone or
// its time is up. It returns no error: a retry's back-off could run past the timeout.
func (a *actuator) finalize(ctx context.Context, obj *object, paused bool) (lifecycle.DeleteResult, error) {
	key, log := noteKey{a.resource, client.ObjectKeyFromObject(obj)}, ctrl.LoggerFrom(ctx)
	if len(a.resource.Dependents) == 0 || slices.Contains(obj.Finalizers, metav1.FinalizerOrphanDependents) {
		a.notes.forget(key)
		return lifecycle.DeleteResult{Release: true}, nil
	}
	began := deletionBegan(obj)
	deadline := began.Add(cmp.Or(a.resource.FinalizerTimeout, v1alpha1.DefaultFinalizerTimeout))

	// One pass gets its chance even if the time ran out while no member was there.
	pass, cancel := context.WithDeadline(ctx, later(deadline, time.Now().Add(5*time.Second)))
	defer cancel()
	remaining, err := (&purge{ring: a.ring, root: obj, lookOnly: paused}).run(pass, a.resource)
	s := state{v1alpha1.ReasonDeletingDependents, "Waiting for " + enumerate(remaining)}
	if err != nil {
		log.Error(nil, "Could not delete all dependents", "reason", objects.Describe(err))
		s.message = "Could not delete all dependents: " + objects.Describe(err)
	}
	if paused {
		s = state{v1alpha1.ReasonPaused, pausedMessage(obj) + ". " + s.message}
	}

	if done := err == nil && len(remaining) == 0; done || (ctx.Err() == nil && time.Now().After(deadline)) {
		if !done {
			a.emit(ctx, obj, state{reasonDeletionTimedOut, "Released at its timeout; the rest is left to the garbage collector. " + s.message})
			metrics.DeletionTimeouts.WithLabelValues(a.rules.Ring.Name).Inc()
		}
		a.notes.forget(key)
		return lifecycle.DeleteResult{Release: true}, nil
	}
	s.message += fmt.Sprintf(", until %s at the latest", deadline.UTC().Format(time.RFC3339))
	_, _ = a.report(ctx, obj, s) // For a deletion, it falls back on an Event instead of failing.
	// A direct dependent that goes wakes its owner. Anything deeper is polled for, ever less often.
	poll := min(max(time.Since(began)/4, time.Second/2), 30*time.Second)
	return lifecycle.DeleteResult{Result: lifecycle.Result{RequeueAfter: max(min(poll, time.Until(deadline)), time.Millisecond)}}, nil
}

// deletionBegan rounds up, because the timestamp is cut to whole seconds. A Pod's is the end of its
// grace period.
func deletionBegan(obj *object) time.Time {
	return obj.DeletionTimestamp.Add(time.Duration(1-ptr.Deref(obj.DeletionGracePeriodSeconds, 0)) * time.Second)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
