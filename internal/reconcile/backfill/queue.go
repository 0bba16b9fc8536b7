package backfill

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

var (
	// errNoEffect means that the API server accepted a patch, but admission undid it.
	errNoEffect = errors.New("the patch had no effect")
	// errOutOfReach means that the platform keeps both the webhook and the backfill out of an object's namespace.
	errOutOfReach = errors.New("the platform keeps Signet out of its namespace")
)

// postponed is a write that is put off because it has had to be made too often.
type postponed struct {
	wait  time.Duration
	state progress.State
}

func (postponed) Error() string { return "another writer keeps undoing the patch" }

// queue holds the objects that wait for a worker or a retry, and keeps progress in step with that.
type queue struct {
	ids      workqueue.TypedRateLimitingInterface[stamp.ID]
	labels   membership.Labels
	progress *progress.Record
	contests *contest.Tracker
	// longestPause is the most that an object which is left out waits for its next try.
	longestPause time.Duration
}

// newRetryQueue returns a queue whose delay for an item doubles with each failure.
func newRetryQueue[T comparable](first, longest time.Duration) workqueue.TypedRateLimitingInterface[T] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](first, longest))
}

func (q *queue) add(id stamp.ID) {
	q.progress.Add(id)
	q.ids.Add(id)
}

func (q *queue) retry(id stamp.ID) {
	q.progress.Add(id)
	q.ids.AddRateLimited(id)
}

// addDraining adds the objects that wait for their holder. Otherwise only an event brings those back.
func (q *queue) addDraining() {
	for id := range q.progress.In(progress.Draining) {
		q.ids.Add(id)
	}
}

func (q *queue) done(id stamp.ID) {
	q.ids.Forget(id)
	q.progress.Forget(id)
	q.contests.NoWriteNeeded(id.String())
}

// finish records how the write of a step ended. It reports whether the object's owner may now move.
func (q *queue) finish(ctx context.Context, id stamp.ID, step stamp.Step, err error) bool {
	later, isPostponed := errors.AsType[postponed](err)
	heldBy, isHeld := errors.AsType[objects.HeldError](err)
	switch {
	case notfound.Object(err, id.Name) || (err == nil && !step.Draining):
		q.done(id)
		return true
	case isPostponed:
		q.progress.Set(id, later.state, "")
		q.ids.AddAfter(id, later.wait)
		return later.state == progress.Contested // The other writer has won, and the family must not wait for that to change.
	case isHeld:
		q.progress.Update(id, func(w *progress.Waiter) { w.WayOn = heldBy.WayOn })
		q.leaveOut(id, progress.Held, heldBy.Why)
		return true
	case errors.Is(err, errOutOfReach):
		q.leaveOut(id, progress.OutOfReach, "")
		return true
	case errors.Is(err, errNoEffect):
		q.add(id) // No event follows a patch that changed nothing.
	case err != nil:
		q.fail(ctx, id, err)
	default:
		q.ids.Forget(id)
		from, _ := q.labels.PlaceOf(step.Meta.Labels)
		q.progress.Update(id, func(w *progress.Waiter) { w.AwaitsHolder = &from })
		// The object may have moved or gone since it was read, and no event would then end the wait.
		changed := q.progress.Set(id, progress.Draining, from.String())
		if changed {
			q.ids.Add(id)
		}
	}
	return false
}

// leaveOut has an object tried again ever less often, because no event may say that the obstacle has gone.
func (q *queue) leaveOut(id stamp.ID, state progress.State, detail string) {
	q.progress.Set(id, state, detail)
	q.ids.Forget(id)
	q.ids.AddAfter(id, min(max(time.Since(q.progress.Get(id).Since), progress.Patience), q.longestPause))
}

func (q *queue) fail(ctx context.Context, id stamp.ID, err error) {
	if ctx.Err() != nil {
		return
	}
	if !apierrors.IsConflict(err) {
		changed := q.progress.Set(id, progress.Failing, objects.Describe(err))
		if changed {
			ctrl.LoggerFrom(ctx).Error(nil, "Could not stamp an object; retrying", "object", id.String(), "reason",
				objects.Describe(err))
		}
	}
	q.retry(id)
}
