package named

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/internal/concurrent/consume"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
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
	rules    stamp.Stamper
	objects  *objects.Client
	get      Getter
	goals    Goals
	shards   shards
	progress *progress.Record
	queue    Queue
	events   events.Sender

	// due has the resources with objects that wait for their turn.
	due workqueue.TypedInterface[*stamp.Resource]
	// overdue has the objects that were waited for in vain. They are not waited for again.
	overdue syncmap.Map[stamp.ID, bool]
}

// await has an object queued again, and in turn, once the resources that move first are ready.
func (o *order) await(id stamp.ID) {
	changed := o.progress.Set(id, progress.Ordered, "")
	if changed {
		o.due.Add(id.Resource)
	}
}

// run gives the waiting objects their turns until ctx ends.
func (o *order) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, res := range o.rules.Resources {
		if len(res.MoveAfter) > 0 { // One for each, since they can wait for one another.
			running.Go(func() { consume.All(ctx, o.due, o.release) })
		}
	}
	<-ctx.Done()
	o.due.ShutDown()
	running.Wait()
}

// release gives a resource's waiting objects their turn, after those that move first or at the timeout. One that
// comes to wait meanwhile needs a later list, and await has asked for it.
func (o *order) release(ctx context.Context, res *stamp.Resource) {
	waiting := o.progress.In(progress.Ordered)
	maps.DeleteFunc(waiting, func(id stamp.ID, _ progress.Waiter) bool { return id.Resource != res })
	if len(waiting) == 0 {
		return
	}
	o.progress.Awaited.Set(res, "looking at "+res.MoveAfter[0].GroupResource().String())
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
		o.progress.Update(id, func(w *progress.Waiter) {
			w.State = progress.Queued
			w.Shard.InTurn = true
		})
		o.queue.Add(id)
	}
	o.progress.Awaited.Delete(res)
	sleep.For(ctx, listInterval)
}

// list returns the objects of first that res has to wait for.
func (o *order) list(ctx context.Context, res, first *stamp.Resource, deadline time.Time) []stamp.ID {
	found := map[stamp.ID]bool{}
	for {
		owners := o.goals.ReadOwners(ctx)
		err := o.objects.Each(ctx, first, metav1.NamespaceAll, "", func(obj *stamp.Object) error {
			if !o.overdue.Get(obj.ID()) && o.unsettled(ctx, obj, owners) != "" {
				found[obj.ID()] = true
			}
			return nil
		})
		if err != nil {
			o.progress.Awaited.Set(res, fmt.Sprintf("%s cannot be listed: %s", first.GroupResource(), objects.Describe(err)))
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
			why = o.unsettled(ctx, obj, o.goals.ReadOwners(ctx))
		}
		if why == "" {
			break
		}
		if state := o.progress.Get(id).State; state == progress.Ordered || state == progress.Busy {
			deadline = time.Now().Add(o.rules.MoveTimeout())
		} else if time.Now().After(deadline) {
			o.overdue.Set(id, true)
			if obj != nil {
				warnOfTimeout(ctx, o.events, obj,
					fmt.Sprintf("It %s, but %s now change shard, because Ring %s's moveTimeout of %s has passed",
						why, res.GroupResource(), o.rules.Ring.Name, o.rules.MoveTimeout()))
			}
			break
		}
		o.progress.Awaited.Set(res, id.String()+" "+why)
		sleep.For(ctx, pollInterval)
	}
	return deadline
}

// unsettled says why others have to wait for an object, or nothing.
func (o *order) unsettled(ctx context.Context, obj *stamp.Object, owners stamp.Owners) string {
	goal, err := o.goals.Of(ctx, obj, owners)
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
	case ready || !o.shards.mayBeRunning(ctx, obj): // A dead controller makes nothing ready.
		return ""
	case err != nil:
		return "may not be ready: " + err.Error()
	default:
		return "is not ready on shard " + shard
	}
}
