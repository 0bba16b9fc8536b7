package backfill

import (
	"context"
	"fmt"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/stamp"
)

// reasonOwnerCycle is that of the Event on the object at which a cycle of objects is cut.
const reasonOwnerCycle = "OwnerCycle"

// cuts keeps the record of the objects at which cycles of owners are cut.
type cuts struct {
	ring string
	// from has, for each such object, the owner that it does not follow.
	from   *syncmap.Map[stamp.ID, string]
	queue  *queue
	events events.Sender
}

// track keeps the record of cuts in step with an object's goal, and reports a new cut.
func (c cuts) track(ctx context.Context, obj *stamp.Object, goal stamp.Goal) {
	id, from := obj.ID(), ""
	if goal.CutFrom != nil {
		from = goal.CutFrom.String()
	} else if goal.CutAt != (stamp.ID{}) && c.from.Get(goal.CutAt) == "" {
		c.queue.add(goal.CutAt) // The edit that closed the cycle may have been to any of its objects.
	}
	if c.from.Get(id) == from {
		return
	}
	// The goal may rest on reads from before the last event, so a change of the record is checked once more.
	defer c.queue.ids.Add(id)
	if from == "" {
		c.from.Delete(id)
		return
	}
	c.from.Set(id, from)
	note := fmt.Sprintf("Its owners form a cycle that leads back to it, so Ring %s treats it as a root, and not as a "+
		"dependent of %s. "+
		"Remove one of the cycle's ownerReferences, or what names one of its owners", c.ring, from)
	c.events.Warn(ctx, obj.Resource.GroupVersionKind(), obj, reasonOwnerCycle, note)
}

// recheck queues the cut objects of a namespace, or of all. The edit that breaks a cycle need not be to them.
func (c cuts) recheck(namespace string) {
	for id := range c.from.Select(nil) {
		if namespace == allNamespaces || id.Namespace == namespace {
			c.queue.ids.Add(id)
		}
	}
}

// forget drops an object that no longer exists.
func (c cuts) forget(id stamp.ID) { c.from.Delete(id) }
