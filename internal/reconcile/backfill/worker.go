package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/named"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

// conflictRetries is how often a family's move reads an object again after a conflict. Without that, an
// object that is written often would never move, because its listed version is always out of date.
const conflictRetries = 2

// worker carries out what plan decides.
type worker struct {
	rules     stamp.Stamper
	suspended bool
	objects   *objects.Client
	goals     *goals
	cuts      cuts
	members   members
	writer    *writer
	queue     *queue
	progress  *progress.Record
	events    events.Sender
	unlisted  *unlisted
	recent    *recent
}

// unlisted has, by namespace, the owners that wait for a list of their dependents.
type unlisted = batch.Queue[string, stamp.ID, *stamp.Object]

// reconcile advances the latest version of an object.
func (w *worker) reconcile(ctx context.Context, id stamp.ID) {
	var err error
	obj := w.recent.get(id)
	if obj == nil {
		obj, err = get(ctx, w.objects, id)
	}
	if obj != nil {
		owners := w.recent.ownersFor(w.rules, obj)
		if owners == nil {
			owners = w.goals.ReadOwners(ctx)
		}
		w.advance(ctx, obj, owners, nil)
		return
	}
	if err == nil {
		w.goals.unreferenced.Forget(id)
		w.cuts.forget(id)
	}
	w.queue.finish(ctx, id, stamp.Step{}, err)
}

// advance takes an object, and its dependents if tree has them, one step towards their goals. It reports
// whether the object's owner may now move. above has the owners whose move led here.
func (w *worker) advance(
	ctx context.Context, obj *stamp.Object, owners stamp.Owners, tree *family.Tree, above ...stamp.ID,
) bool {
	id := obj.ID()
	s := situation{obj: obj, suspended: w.suspended, listed: tree != nil}
	for conflicts := 0; ; conflicts++ {
		err := w.assess(ctx, &s, owners, tree)
		if err != nil {
			w.queue.fail(ctx, id, err)
			return false
		}
		if plan(s) == moveDependents {
			if err := w.members.Confirm(ctx, s.obj, s.goal, s.step); err != nil {
				w.queue.fail(ctx, id, err)
				return false
			}
			s.followed = new(s.asOwner)
			s.arrived = w.moveDependents(ctx, s.obj, s.asOwner, tree, above)
		}
		if next := plan(s); next != write {
			w.setAside(next, s)
			return false
		}
		err = w.writer.write(ctx, s.obj, s.goal, s.step)
		if _, isHeld := errors.AsType[objects.HeldError](err); isHeld && w.progress.Get(id).State != progress.Held {
			note := fmt.Sprintf("Ring %s leaves its stamps as they are, because %s", w.rules.Ring.Name, err)
			w.events.Warn(ctx, id.Resource.GroupVersionKind(), s.obj, v1alpha1.ReasonHeldBack, note)
		}
		if !s.listed || !apierrors.IsConflict(err) || conflicts == conflictRetries {
			return w.queue.finish(ctx, id, s.step, err)
		}
		s.obj, err = get(ctx, w.objects, id)
		if s.obj == nil {
			return w.queue.finish(ctx, id, stamp.Step{}, err)
		}
	}
}

// assess fills in what the plan needs to know of the object as it was last read.
func (w *worker) assess(ctx context.Context, s *situation, owners stamp.Owners, tree *family.Tree) error {
	goal, err := w.goals.Of(ctx, s.obj, owners)
	if err != nil {
		return err
	}
	w.cuts.track(ctx, s.obj, goal)
	s.goal = goal
	s.step = w.rules.Next(s.obj, goal)
	s.asOwner = *w.rules.AsOwner(s.obj, s.step)
	s.justNamed = w.progress.JustNamed(s.obj.ID()) // This comes after the goal, which may have been slow to find.
	s.obstacle = progress.Wait{}
	if !s.suspended && !s.justNamed {
		move := named.Move{Object: s.obj, Goal: goal, Step: s.step, Tree: tree, Begun: s.followed != nil}
		s.obstacle = w.members.Obstacle(ctx, move)
	}
	return nil
}

// setAside carries out an action that writes nothing.
func (w *worker) setAside(next action, s situation) {
	id := s.obj.ID()
	// Each of these actions leads to another look or needs none, so a partition without a holder need not cause one.
	w.progress.Update(id, func(entry *progress.Waiter) { entry.AwaitsHolder = nil })
	switch next {
	case awaitOwner:
		// The retry is needed if the owner's family was listed before this object existed.
		w.queue.add(s.goal.Claim.ID)
		w.queue.retry(id)
	case awaitMembers:
		w.members.Await(id, s.obstacle)
	case listDependents:
		w.progress.Add(id)
		w.unlisted.Add(id.Namespace, id, s.obj)
	case awaitDependents:
		w.progress.Set(id, progress.Queued, "")
		w.queue.retry(id)
	default:
		w.queue.done(id)
	}
}

// moveDependents reports whether all of an object's dependents have reached the place that it is moving to.
func (w *worker) moveDependents(
	ctx context.Context, obj *stamp.Object, self stamp.Owner, tree *family.Tree, above []stamp.ID,
) bool {
	others := w.goals.ReadOwners(ctx)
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
