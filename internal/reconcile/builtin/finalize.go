package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/cascade"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/report"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// reasonDeletionTimedOut is used only in an Event, because the object is then gone.
const reasonDeletionTimedOut = "DeletionTimedOut"

// minDeletionTime is allowed for a deletion's passes even if its timeout ran out while it had no holder.
const minDeletionTime = 5 * time.Second

const (
	shortestPoll, longestPoll = time.Second / 2, 30 * time.Second
	// watchedPoll only backs up the watches. When many owners wait, quicker polls would hold up their dependents.
	watchedPoll = 15 * time.Second
)

var errNotListed = errors.New("the API server has not listed them")

// finalizer holds the deleted objects of one resource until their dependents have gone.
type finalizer struct {
	ring      string
	resource  *stamp.Resource
	objects   *objects.Client
	deletions *syncmap.Map[types.UID, *cascade.Deletion]
	lister    *cascade.Lister
	deleter   *cascade.Deleter
	reporter  *report.Reporter
	events    func() events.Sender
	// watchesDependents is whether the member caches every resource that this one owns.
	watchesDependents bool
	// enqueue has an object reconciled again, and forget drops what is known of one that is released.
	enqueue func(client.ObjectKey)
	forget  func(stamp.ID)
}

// finalize deletes an owner's dependents, unless it is paused, and releases it when they are gone or its time is up.
// Each pass takes two calls: the first asks for a list, and the second follows its arrival. Only the release can return
// an error, because a retry's back-off could run past the timeout.
func (f *finalizer) finalize(ctx context.Context, obj *object, paused bool) (lifecycle.DeleteResult, error) {
	if len(f.resource.Dependents) == 0 || slices.Contains(obj.Finalizers, metav1.FinalizerOrphanDependents) {
		return f.release(ctx, obj)
	}
	owner := stampObject(f.resource, obj)
	d := f.deletions.Get(obj.UID)
	if d == nil {
		d = &cascade.Deletion{Owner: owner.ID(), FirstSeen: time.Now()}
		f.deletions.Set(obj.UID, d)
	}
	if d.Finished {
		return f.release(ctx, obj)
	}
	deadline := f.resource.DeletionDeadline(&obj.ObjectMeta)

	result := cascade.Outcome{Err: errNotListed}
	list, outdated := d.TakeList()
	if list != nil {
		pass, cancel := context.WithDeadline(ctx, later(deadline, time.Now().Add(minDeletionTime)))
		defer cancel()
		result = f.deleter.Pass(pass, owner, d, list, paused)
	}
	if result.Err == nil && len(result.Remaining) == 0 {
		d.Finished = true
		return f.release(ctx, obj)
	}
	// While passes make progress, nothing is reported, because most owners are gone before anyone could read it.
	if list == nil || (result.Progressed && time.Now().Before(later(deadline, d.FirstSeen.Add(minDeletionTime)))) {
		requested := f.lister.Request(d, owner, func() { f.enqueue(d.Owner.NamespacedName) })
		if wait := time.Until(later(deadline, requested.Add(batch.LongestWait+minDeletionTime))); wait > 0 {
			return after(wait), nil
		}
	}

	s := waitingState(obj, result, paused)
	if result.Err != nil {
		ctrl.LoggerFrom(ctx).Error(nil, "Could not delete all dependents", "reason", objects.Describe(result.Err))
	}
	if ctx.Err() == nil && time.Now().After(deadline) {
		note := "Released at its timeout; the rest is left to the garbage collector. " + s.Message
		f.events().Warn(ctx, f.resource.GroupVersionKind(), obj, reasonDeletionTimedOut, note)
		d.Finished = true
		metrics.DeletionTimeouts.WithLabelValues(f.ring).Inc()
		return f.release(ctx, obj)
	}
	s.Message += fmt.Sprintf(", until %s at the latest", deadline.UTC().Format(time.RFC3339))
	_, _ = f.reporter.Report(ctx, owner, s) // For a deletion, it falls back on an Event instead of failing.
	if outdated {
		return after(debounce), nil
	}
	// The deletion of a direct dependent queues its owner. Others are polled for, ever less often.
	soonest := shortestPoll
	if result.Watched && f.watchesDependents {
		soonest = watchedPoll
	}
	poll := min(max(time.Since(stamp.DeletionBegan(&obj.ObjectMeta))/4, soonest), longestPoll)
	return after(min(poll, time.Until(deadline))), nil
}

// release removes the finalizer itself, because the Reconciler would not write in the storage version. It keeps the
// deletion's state, because that may fail. prune drops it later.
func (f *finalizer) release(ctx context.Context, obj *object) (lifecycle.DeleteResult, error) {
	owner := stampObject(f.resource, obj)
	f.forget(owner.ID())
	if err := f.objects.RemoveFinalizer(ctx, owner, v1alpha1.ObjectFinalizer(f.ring)); err != nil {
		return lifecycle.DeleteResult{}, fmt.Errorf("removing the finalizer: %w", err)
	}
	return lifecycle.DeleteResult{}, nil
}

func after(wait time.Duration) lifecycle.DeleteResult {
	return lifecycle.DeleteResult{Result: lifecycle.Result{RequeueAfter: max(wait, time.Millisecond)}}
}

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
