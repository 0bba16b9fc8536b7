package named

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
)

// busyRecheck finds a timeout, or a controller that has died. The end of the work itself comes as an event.
const busyRecheck = 2 * time.Second

// work finds the work that a change of shard would interrupt, by the resources' busyExpression.
type work struct {
	rules    stamp.Stamper
	get      Getter
	shards   shards
	progress *progress.Record
	queue    Queue
	events   events.Sender
}

// await has a busy object looked at again.
func (w work) await(id stamp.ID, description string) {
	w.progress.Set(id, progress.Busy, description)
	w.queue.AddAfter(id, min(busyRecheck, w.rules.MoveTimeout()))
}

// onDependents describes the work on one of an owner's dependents that have yet to reach a shard, or returns nothing.
// Without a tree, it looks only at the dependent that was last found busy.
func (w work) onDependents(ctx context.Context, owner *stamp.Object, shard string, tree *family.Tree) string {
	var dependents []*stamp.Object
	last := w.progress.Get(owner.ID()).Shard.BusyDependent
	if tree != nil {
		dependents = tree.Descendants(owner)
	} else if last != nil {
		// One read spares a list of the family. If it fails, that list follows.
		if dependent, _ := w.get(ctx, *last); dependent != nil {
			dependents = append(dependents, dependent)
		}
	}
	for _, dependent := range dependents {
		if dependent.Labels[w.rules.ShardLabel] == shard {
			continue
		}
		if description := w.on(ctx, dependent); description != "" {
			w.progress.Update(owner.ID(), func(entry *progress.Waiter) { entry.Shard.BusyDependent = new(dependent.ID()) })
			return fmt.Sprintf("has %s, which %s", dependent.ID(), description)
		}
	}
	return ""
}

// on describes the work that a move of an object would interrupt, or returns nothing if it need not wait.
func (w work) on(ctx context.Context, obj *stamp.Object) string {
	shard := obj.Labels[w.rules.ShardLabel]
	isBusy, err := obj.Busy()
	if !isBusy || !w.shards.mayBeRunning(ctx, obj) {
		return ""
	}
	var before, after progress.ShardMove
	w.progress.Update(obj.ID(), func(entry *progress.Waiter) {
		before = entry.Shard
		entry.Shard.BusySince = cmp.Or(before.BusySince, time.Now())
		entry.Shard.Overdue = time.Since(entry.Shard.BusySince) >= w.rules.MoveTimeout()
		after = entry.Shard
	})
	if before.BusySince.IsZero() {
		w.queue.AddAfter(obj.ID(), busyRecheck) // A dependent may not be queued yet, and only a worker ends its wait.
	}
	switch {
	case after.Overdue && !before.Overdue:
		warnOfTimeout(ctx, w.events, obj,
			fmt.Sprintf("It changes shard although it is busy, because Ring %s's moveTimeout of %s has passed",
				w.rules.Ring.Name, w.rules.MoveTimeout()))
		return ""
	case after.Overdue:
		return ""
	case err != nil:
		return "may be busy: " + err.Error()
	case shard == "":
		return "is busy, presumably in the controller that takes unlabelled objects"
	default:
		return "is busy on shard " + shard
	}
}
