package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

// conflictRetries is how often a family's move reads an object again after a conflict. Without that, an
// object that is written often would never move, because its listed version is always out of date.
const conflictRetries = 2

// worker carries out what plan decides.
type worker struct {
	*shared
	goals  *goals
	writer *writer
	queue  *queue
	order  *order
	// families has, by namespace, the owners that wait for a list of their dependents.
	families *batch.Queue[string, stamp.ID, *stamp.Object]
}

// reconcile reads an object anew and advances it.
func (w *worker) reconcile(ctx context.Context, id stamp.ID) {
	obj, err := w.get(ctx, id)
	if obj != nil {
		w.advance(ctx, obj, w.goals.readOwners(ctx), nil)
		return
	}
	if err == nil {
		w.goals.unreferenced.Forget(id)
		w.progress.cuts.Delete(id)
	}
	w.queue.finish(ctx, id, stamp.Step{}, err)
}

// advance takes an object, and its dependents if tree has them, one step towards their goals. It reports
// whether the object's owner may now move. above has the owners whose move led here.
func (w *worker) advance(ctx context.Context, obj *stamp.Object, owners stamp.Owners, tree *family.Tree, above ...stamp.ID) bool {
	id := obj.ID()
	s := situation{obj: obj, suspended: w.suspended, listed: tree != nil}
	for conflicts := 0; ; conflicts++ {
		var err error
		if s.goal, err = w.goals.of(ctx, s.obj, owners); err != nil {
			w.queue.fail(ctx, id, err)
			return false
		}
		w.trackCut(ctx, s.obj, s.goal)
		s.step = w.rules.Next(s.obj, s.goal)
		s.asOwner, s.justNamed = *w.rules.AsOwner(s.obj, s.step), w.progress.justNamed(id) // Finding the goal may have been slow.
		w.findWaits(ctx, &s, tree)
		if plan(s) == moveDependents {
			if err := w.writer.confirmShardGone(ctx, s.obj, s.goal, s.step); err != nil {
				w.queue.fail(ctx, id, err)
				return false
			}
			s.followed, s.arrived = new(s.asOwner), w.moveDependents(ctx, s.obj, s.asOwner, tree, above)
		}
		if next := plan(s); next != write {
			w.setAside(next, s)
			return false
		}
		err = w.writer.write(ctx, s.obj, s.goal, s.step)
		if _, isHeld := errors.AsType[objects.HeldError](err); isHeld && w.progress.waiters.Get(id).state != held {
			w.sendEvent(ctx, events.Event{Regarding: events.Reference(id.Resource.GroupVersionKind(), &s.obj.ObjectMeta), Warning: true, Reason: v1alpha1.ReasonHeldBack,
				Note: fmt.Sprintf("Ring %s leaves its stamps as they are, because %s", w.rules.Ring.Name, err)})
		}
		if !s.listed || !apierrors.IsConflict(err) || conflicts == conflictRetries {
			return w.queue.finish(ctx, id, s.step, err)
		}
		if s.obj, err = w.get(ctx, id); s.obj == nil {
			return w.queue.finish(ctx, id, stamp.Step{}, err)
		}
	}
}

// setAside carries out an action that writes nothing.
func (w *worker) setAside(next action, s situation) {
	switch id := s.obj.ID(); next {
	case awaitOwner:
		// The retry is needed if the owner's family was listed before this object existed.
		w.queue.add(s.goal.Claim.ID)
		w.queue.retry(id)
	case awaitTurn:
		w.order.await(id)
	case awaitIdle:
		w.progress.set(id, busy, s.busy)
		w.queue.ids.AddAfter(id, min(busyRecheck, w.rules.MoveTimeout()))
	case listDependents:
		w.progress.add(id)
		w.families.Add(id.Namespace, id, s.obj)
	case awaitDependents:
		w.progress.set(id, queued, "")
		w.queue.retry(id)
	default:
		w.queue.done(id)
	}
}

// moveDependents reports whether all of an object's dependents have reached the place that it is moving to.
func (w *worker) moveDependents(ctx context.Context, obj *stamp.Object, self stamp.Owner, tree *family.Tree, above []stamp.ID) bool {
	others := w.goals.readOwners(ctx)
	owners := func(claim stamp.Claim) (*stamp.Owner, error) {
		if claim.ID == obj.ID() {
			return &self, nil
		}
		return others(claim)
	}
	arrived := true
	above = append(slices.Clip(above), obj.ID())
	for _, dependent := range tree.Dependents(obj) {
		// In a cycle, an object is listed below its own dependents, but moves after them.
		if id := dependent.ID(); id != self.CutAt && !slices.Contains(above, id) {
			arrived = w.advance(ctx, dependent, owners, tree, above...) && arrived
		}
	}
	return arrived
}

// moveFamilies advances some owners of one namespace, with one list of their dependents.
func (w *worker) moveFamilies(ctx context.Context, namespace string, owners []*stamp.Object) batch.Cost {
	began := time.Now()
	tree, err := w.listFamilies(ctx, namespace, owners)
	cost := batch.Cost{Objects: tree.Listed, Time: time.Since(began)}
	workqueue.ParallelizeUntil(ctx, w.familiesAtOnce(), len(owners), func(i int) {
		id, owner, err := owners[i].ID(), owners[i], err
		// It may have become busy while it waited for the list, and its own lock would not stop its dependents.
		if err == nil && owner.Resource.CanBeBusy() {
			owner, err = w.get(ctx, id)
		}
		switch {
		case err != nil:
			w.queue.fail(ctx, id, err)
		case owner == nil:
			w.queue.done(id)
		default:
			w.advance(ctx, owner, w.goals.readOwners(ctx), tree)
		}
	})
	return cost
}

func (w *worker) listFamilies(ctx context.Context, namespace string, owners []*stamp.Object) (*family.Tree, error) {
	tree, err := family.Query{Rules: w.rules.Rules, Namespace: namespace, ByClaim: true}.List(ctx, w.objects, owners...)
	if err != nil {
		err = fmt.Errorf("finding its dependents: %w", err)
	}
	return tree, err
}

// familiesAtOnce returns 1 for a rate-limited Named ring. A moving family is split between two live shards
// there, and sharing the rate limit with other families would keep it split for longer.
func (w *worker) familiesAtOnce() int {
	if !w.rules.Members.AnswersTables && w.Rate > 0 {
		return 1
	}
	return concurrency
}
