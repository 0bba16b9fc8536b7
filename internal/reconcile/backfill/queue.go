package backfill

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// queue holds the objects that wait for a worker or a retry, and keeps progress in step with that.
type queue struct {
	*shared
	ids workqueue.TypedRateLimitingInterface[stamp.ID]
}

func newQueue(s *shared) *queue {
	return &queue{s, workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[stamp.ID](100*time.Millisecond, 30*time.Second))}
}

func (q *queue) add(id stamp.ID) {
	q.progress.add(id)
	q.ids.Add(id)
}

func (q *queue) retry(id stamp.ID) {
	q.progress.add(id)
	q.ids.AddRateLimited(id)
}

// addDraining adds the objects that wait for their holder. Otherwise only an event brings those back.
func (q *queue) addDraining() {
	for id := range q.progress.waiters.Select(func(w waiter) bool { return w.state == draining }) {
		q.ids.Add(id)
	}
}

func (q *queue) done(id stamp.ID) {
	q.ids.Forget(id)
	q.progress.waiters.Delete(id)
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
		q.progress.set(id, later.state, "")
		q.ids.AddAfter(id, later.wait)
		return later.state == contested // The other writer has won, and the family must not wait for that to change.
	case isHeld:
		q.progress.update(id, func(w *waiter) { w.wayOn = heldBy.WayOn })
		q.leaveOut(id, held, heldBy.Why)
		return true
	case errors.Is(err, errOutOfReach):
		q.leaveOut(id, outOfReach, "")
		return true
	case errors.Is(err, errNoEffect):
		q.add(id) // No event follows a patch that changed nothing.
	case err != nil:
		q.fail(ctx, id, err)
	default:
		q.ids.Forget(id)
		from, _ := q.rules.PlaceOf(step.Meta.Labels)
		// The object may have moved or gone since it was read, and no event would then end the wait.
		if q.progress.set(id, draining, from.String()) {
			q.ids.Add(id)
		}
	}
	return false
}

// leaveOut has an object tried again ever less often, because no event may say that the obstacle has gone.
func (q *queue) leaveOut(id stamp.ID, state waitState, detail string) {
	q.progress.set(id, state, detail)
	q.ids.Forget(id)
	q.ids.AddAfter(id, min(max(time.Since(q.progress.waiters.Get(id).since), patience), q.RelistInterval))
}

func (q *queue) fail(ctx context.Context, id stamp.ID, err error) {
	if ctx.Err() != nil {
		return
	}
	if !apierrors.IsConflict(err) && q.progress.set(id, failing, objects.Describe(err)) {
		ctrl.LoggerFrom(ctx).Error(nil, "Could not stamp an object; retrying", "object", id.String(), "reason", objects.Describe(err))
	}
	q.retry(id)
}
