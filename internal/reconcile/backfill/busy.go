package backfill

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/stamp"
)

// busyRecheck finds a timeout, or a shard that has gone down. The end of the work itself comes as an event.
const busyRecheck = 2 * time.Second

// findWaits sets what, if anything, keeps an object from changing shard now.
func (w *worker) findWaits(ctx context.Context, s *situation, tree *family.Tree) {
	s.outOfTurn, s.busy = false, ""
	if s.suspended || s.justNamed || !w.rules.MayWait(s.obj, s.goal, s.step) {
		return
	}
	entry := w.progress.waiters.Get(s.obj.ID())
	if s.outOfTurn = w.rules.MovesInOrder(s.obj, s.goal) && !entry.inTurn; s.outOfTurn {
		return
	}
	// The write is locked to the version that this looks at, so work that begins in between is not missed.
	if s.busy = w.workOn(ctx, s.obj); s.busy != "" || s.followed != nil {
		return
	}
	// If the idle dependents went ahead, the family would be split for as long as the work takes.
	var dependents []*stamp.Object
	if tree != nil {
		dependents = tree.Descendants(s.obj)
	} else if entry.busyDependent != nil {
		// One read spares a list of the family. If it fails, that list follows.
		if dependent, _ := w.get(ctx, *entry.busyDependent); dependent != nil {
			dependents = append(dependents, dependent)
		}
	}
	for _, dependent := range dependents {
		if dependent.Labels[w.rules.ShardLabel] == s.goal.Place.Shard {
			continue
		}
		if work := w.workOn(ctx, dependent); work != "" {
			s.busy = fmt.Sprintf("has %s, which %s", dependent.ID(), work)
			w.progress.update(s.obj.ID(), func(entry *waiter) { entry.busyDependent = new(dependent.ID()) })
			return
		}
	}
}

// workOn describes the work that a move of an object would interrupt, or returns nothing if it need not wait.
func (w *worker) workOn(ctx context.Context, obj *stamp.Object) string {
	shard := obj.Labels[w.rules.ShardLabel]
	isBusy, err := obj.Busy()
	if !isBusy || !w.mayBeRunning(ctx, shard) {
		return ""
	}
	var before, after waiter
	w.progress.update(obj.ID(), func(entry *waiter) {
		before = *entry
		entry.busySince = cmp.Or(entry.busySince, time.Now())
		entry.overdue = time.Since(entry.busySince) >= w.rules.MoveTimeout()
		after = *entry
	})
	if before.busySince.IsZero() {
		w.queue.ids.AddAfter(obj.ID(), busyRecheck) // A dependent may not be queued yet, and only a worker ends its wait.
	}
	switch {
	case after.overdue && !before.overdue:
		w.warnOfTimeout(ctx, obj, fmt.Sprintf("It changes shard although it is busy, because Ring %s's moveTimeout of %s has passed", w.rules.Ring.Name, w.rules.MoveTimeout()))
		return ""
	case after.overdue:
		return ""
	case err != nil:
		return "may be busy: " + err.Error()
	case shard == "":
		return "is busy, presumably in the controller that takes unlabelled objects"
	default:
		return "is busy on shard " + shard
	}
}
