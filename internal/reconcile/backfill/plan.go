package backfill

import (
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
)

// situation is all that the next action for an object and its family depends on.
type situation struct {
	obj  *stamp.Object
	goal stamp.Goal
	step stamp.Step
	// asOwner is the object as its dependents should see it once it has taken the step.
	asOwner stamp.Owner
	// suspended is whether the Ring is not ready.
	suspended bool
	// justNamed is whether the object has only just got its generated name, so that nothing can depend on it.
	justNamed bool
	// obstacle is what the Ring's members keep the step waiting for, if anything.
	obstacle progress.Wait
	// listed is whether the object's dependents have been listed.
	listed bool
	// followed is the asOwner that the dependents were last moved towards. arrived is whether all of them got there.
	followed *stamp.Owner
	arrived  bool
}

type action int

const (
	// skip leaves the object as it is.
	skip action = iota
	// write takes the object's step, which may change nothing.
	write
	// awaitOwner leaves the object to be moved with its owner's family.
	awaitOwner
	// awaitMembers leaves a family where it is until its obstacle has gone.
	awaitMembers
	listDependents
	moveDependents
	// awaitDependents tries again later, because a dependent is still draining or failing.
	awaitDependents
)

// plan returns a family's next action. Unless an owner is being deleted, it is written to a new place only
// after its dependents, so that no member sees an owner without them.
func plan(s situation) action {
	switch {
	case s.suspended:
		// A deleted object still needs a holder. If its resource has left the spec, it has none, and is let go here.
		if s.obj.Deleting() && (s.goal.InScope || s.obj.Resource.Leaving) {
			return write
		}
		return skip
	case s.obstacle != progress.Wait{}:
		return awaitMembers
	case s.listed:
		if s.step.Moves && (s.followed == nil || *s.followed != s.asOwner) {
			return moveDependents
		}
		// Nothing may hold up a deletion, so that goes ahead of dependents that are still draining.
		if s.step.Moves && !s.arrived && !s.obj.Deleting() {
			return awaitDependents
		}
		return write
	case s.obj.Carries(s.step.Meta):
		return write
	case s.goal.Owner != nil && s.goal.Owner.Moving:
		return awaitOwner
	case s.step.Moves && len(s.obj.Resource.Dependents) > 0 && !s.justNamed:
		return listDependents
	default:
		return write
	}
}
