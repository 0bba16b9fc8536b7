package backfill

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// pollInterval is between two reads of the one object that a resource is waiting for.
	pollInterval = 250 * time.Millisecond
	// listInterval is the least time between two lists for one resource. Those that come to wait in it share the next.
	listInterval = time.Second
)

// order holds back the roots of each resource that has moveAfter. It reads nothing until one of them has to
// change shard, and remembers nothing that a new leader would need.
type order struct {
	*shared
	goals *goals
	queue *queue
	// due has the resources with objects that wait for their turn.
	due workqueue.TypedInterface[*stamp.Resource]
	// overdue has the objects that were waited for in vain. They are not waited for again.
	overdue syncmap.Map[stamp.ID, bool]
}

// await has an object queued again, and inTurn, once the resources that move first are ready.
func (o *order) await(id stamp.ID) {
	if o.progress.set(id, ordered, "") {
		o.due.Add(id.Resource)
	}
}

// release gives a resource's waiting objects their turn, after those that move first or at the timeout. One that
// comes to wait meanwhile needs a later list, and await has asked for it.
func (o *order) release(ctx context.Context, res *stamp.Resource) {
	waiting := o.progress.waiters.Select(func(w waiter) bool { return w.state == ordered })
	maps.DeleteFunc(waiting, func(id stamp.ID, _ waiter) bool { return id.Resource != res })
	if len(waiting) == 0 {
		return
	}
	o.progress.awaited.Set(res, "looking at "+res.MoveAfter[0].GroupResource().String())
	deadline := time.Now().Add(o.rules.MoveTimeout())
	for _, first := range res.MoveAfter {
		for _, id := range o.list(ctx, res, first, deadline) {
			deadline = o.poll(ctx, res, id, deadline)
		}
	}
	if ctx.Err() != nil {
		return
	}
	for id := range waiting {
		o.progress.update(id, func(w *waiter) { w.state, w.inTurn = queued, true })
		o.queue.ids.Add(id)
	}
	o.progress.awaited.Delete(res)
	sleep.For(ctx, listInterval)
}

// list returns the objects of first that res has to wait for.
func (o *order) list(ctx context.Context, res, first *stamp.Resource, deadline time.Time) []stamp.ID {
	found := map[stamp.ID]bool{}
	for {
		owners := o.goals.readOwners(ctx)
		err := o.objects.Each(ctx, first, allNamespaces, "", func(obj *stamp.Object) error {
			if !o.overdue.Get(obj.ID()) && o.unsettled(ctx, obj, owners) != "" {
				found[obj.ID()] = true
			}
			return nil
		})
		if err != nil {
			o.progress.awaited.Set(res, fmt.Sprintf("%s cannot be listed: %s", first.GroupResource(), objects.Describe(err)))
		}
		if err == nil || time.Now().After(deadline) || !sleep.For(ctx, listInterval) {
			return slices.Collect(maps.Keys(found))
		}
	}
}

// poll waits until res need not wait for an object any more. The deadline, which it returns, moves on while the
// object is itself held back: that wait has its own timeout, and the object must still go first.
func (o *order) poll(ctx context.Context, res *stamp.Resource, id stamp.ID, deadline time.Time) time.Time {
	for ctx.Err() == nil {
		var why string
		obj, err := o.get(ctx, id)
		if err != nil {
			why = "cannot be read: " + objects.Describe(err)
		} else if obj != nil {
			why = o.unsettled(ctx, obj, o.goals.readOwners(ctx))
		}
		if why == "" {
			break
		}
		if state := o.progress.waiters.Get(id).state; state == ordered || state == busy {
			deadline = time.Now().Add(o.rules.MoveTimeout())
		} else if time.Now().After(deadline) {
			if o.overdue.Set(id, true); obj != nil {
				o.warnOfTimeout(ctx, obj, fmt.Sprintf("It %s, but %s now change shard, because Ring %s's moveTimeout of %s has passed",
					why, res.GroupResource(), o.rules.Ring.Name, o.rules.MoveTimeout()))
			}
			break
		}
		o.progress.awaited.Set(res, id.String()+" "+why)
		sleep.For(ctx, pollInterval)
	}
	return deadline
}

// unsettled says why others have to wait for an object, or nothing.
func (o *order) unsettled(ctx context.Context, obj *stamp.Object, owners stamp.Owners) string {
	goal, err := o.goals.of(ctx, obj, owners)
	shard := obj.Labels[o.rules.ShardLabel]
	switch {
	case err != nil:
		return "cannot be placed: " + objects.Describe(err)
	case !goal.InScope || obj.Deleting() || goal.Place.Shard == "":
		return ""
	case shard != goal.Place.Shard:
		return "has yet to move to shard " + goal.Place.Shard
	}
	switch ready, err := obj.ReadyOn(shard); {
	case ready || !o.mayBeRunning(ctx, shard): // Nothing becomes ready on a shard that is down.
		return ""
	case err != nil:
		return "may not be ready: " + err.Error()
	default:
		return "is not ready on shard " + shard
	}
}
