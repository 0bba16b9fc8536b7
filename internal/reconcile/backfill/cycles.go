package backfill

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/stamp"
)

// reasonOwnerCycle is that of the Event on the object at which a cycle of objects is cut.
const reasonOwnerCycle = "OwnerCycle"

// links has the owners that each object claims within its cycle of resources, all as hashes of their IDs. They
// may show a cycle that is none, such as one through a reference to an earlier namesake. That costs only reads.
type links map[uint64][]uint64

// leadBack reports whether an object is among its own owners, at any depth.
func (l links) leadBack(start uint64) bool {
	if len(l[start]) == 0 {
		return false
	}
	reached, seen := []uint64{start}, sets.New[uint64]()
	for i := 0; i < len(reached); i++ {
		for _, owner := range l[reached[i]] {
			if !seen.Has(owner) {
				seen.Insert(owner)
				reached = append(reached, owner)
			}
		}
	}
	return seen.Has(start)
}

// trackCut keeps the record of cuts in step with an object's goal, and reports a new cut.
func (w *worker) trackCut(ctx context.Context, obj *stamp.Object, goal stamp.Goal) {
	id, from := obj.ID(), ""
	if goal.CutFrom != nil {
		from = goal.CutFrom.String()
	} else if goal.CutAt != (stamp.ID{}) && w.progress.cuts.Get(goal.CutAt) == "" {
		w.queue.add(goal.CutAt) // The edit that closed the cycle may have been to any of its objects.
	}
	if w.progress.cuts.Get(id) == from {
		return
	}
	// The goal may rest on reads from before the last event, so a change of the record is checked once more.
	defer w.queue.ids.Add(id)
	if from == "" {
		w.progress.cuts.Delete(id)
		return
	}
	w.progress.cuts.Set(id, from)
	w.sendEvent(ctx, events.Event{Regarding: events.Reference(id.Resource.GroupVersionKind(), &obj.ObjectMeta), Warning: true, Reason: reasonOwnerCycle,
		Note: fmt.Sprintf("Its owners form a cycle that leads back to it, so Ring %s treats it as a root, and not as a dependent of %s. "+
			"Remove one of the cycle's ownerReferences, or what names one of its owners", w.rules.Ring.Name, from)})
}

// recheckCuts queues the cut objects of a namespace, or of all. The edit that breaks a cycle need not be to them.
func (w *worker) recheckCuts(namespace string) {
	for id := range w.progress.cuts.Select(nil) {
		if namespace == allNamespaces || id.Namespace == namespace {
			w.queue.ids.Add(id)
		}
	}
}

// notePlaces caches where the objects in cycles of resources are now. No order of lists has all of those owners before
// their dependents, and each dependent that came first would cost a read of its owners.
func (s *sweeper) notePlaces(ctx context.Context) {
	for _, res := range s.rules.Resources {
		if len(res.Cycle) == 0 {
			continue
		}
		// The sweep lists them again, and reports a list that fails.
		_ = s.objects.EachMetadata(ctx, res, allNamespaces, s.rules.PartitionLabel, func(obj *stamp.Object) error {
			s.goals.owners.add(obj, s.rules.AsPlaced(obj))
			return nil
		})
	}
}
