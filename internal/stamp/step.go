package stamp

import (
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/membership"
)

// Step is the next safe write on the way to a Goal.
type Step struct {
	// Meta is the object's metadata after the step. It may be what the object already carries.
	Meta Metadata
	// RemoveConditions are the types of the conditions to take off the object before Meta is written.
	RemoveConditions []string
	// KeepLabels are the keys of labels that must outlast Signet's webhook, whoever has applied them.
	KeepLabels []string
	// Optional is whether the step is better left out than written with a change to anything else.
	Optional bool
	// cutAt is the goal's CutAt, for AsOwner to pass on.
	cutAt ID
	membership.Outcome
}

// Next returns the step that takes an existing object towards its goal.
func (r Stamper) Next(obj *Object, goal Goal) Step {
	step := Step{Meta: obj.Metadata(), cutAt: goal.CutAt}
	m := &step.Meta
	r.nextReferences(obj, goal, m)
	if goal.InScope || r.HasStamps(obj) {
		completeJobLabels(obj, m)
	}
	switch {
	case goal.InScope:
		r.setFinalizer(m, r.finalizerOf(obj), !obj.Deleting())
		step.Outcome = r.Members.Move(m.Labels, membership.Move{
			To: goal.Place, Shards: r.Shards, Root: goal.Claim == nil, HasOwner: goal.Owner != nil, Deleting: obj.Deleting(),
		})
	case goal.unselected && r.drainsBeforeLeaving(obj):
		m.Labels[r.DrainLabel] = v1alpha1.DrainRequested
		step.Draining = true
	default:
		r.leave(obj, &step)
		r.keepShard(obj, &step)
	}
	step.Optional = r.canWait(obj, goal, step)
	return step
}

// drainsBeforeLeaving reports whether an object's holder has to let go of it first. Otherwise the next edit could bring
// it back in another partition, while that holder is still at work on it.
func (r *Rules) drainsBeforeLeaving(obj *Object) bool {
	_, placed := r.PlaceOf(obj.Labels)
	return placed && r.Members.NeedsRole() && !obj.Resource.HasFixedKey() && !obj.Deleting() &&
		!r.Members.Released(obj.Labels)
}

// canWait reports whether no move or deletion depends on a step, and nothing can be lost without it.
func (r *Rules) canWait(obj *Object, goal Goal, step Step) bool {
	_, placed := r.PlaceOf(obj.Labels)
	moves := placed && goal.InScope && (step.Moves || step.Draining)
	draining := obj.Labels[r.DrainLabel] != "" || obj.Labels[r.ShardDrainLabel] != ""
	losesFinalizer := slices.Contains(obj.Finalizers, r.ownFinalizer) &&
		!slices.Contains(step.Meta.Finalizers, r.ownFinalizer)
	changesOwners := !sameReferences(obj.OwnerReferences, step.Meta.OwnerReferences) &&
		(len(r.OwnReferences(obj)) > 0 || len(step.Meta.OwnerReferences) < len(obj.OwnerReferences))
	return !obj.Deleting() && !moves && !draining && !losesFinalizer && !changesOwners
}

// Last returns an object's final step: the next one, or the one after its holder has answered a drain.
func (r Stamper) Last(obj *Object, goal Goal) Step {
	step := r.Next(obj, goal)
	if !step.Draining {
		return step
	}
	r.Members.Release(step.Meta.Labels)
	return r.Next(obj.With(step.Meta), goal)
}

// WithLabel returns the step that sets one label, or with the empty value removes it.
func WithLabel(obj *Object, key, value string) Step {
	step := Step{Meta: obj.Metadata()}
	step.Meta.Labels[key] = value
	if value == "" {
		delete(step.Meta.Labels, key)
	}
	return step
}

// Unstamp returns the one step that takes an object out of all of some Rings.
func Unstamp(obj *Object, rings []Stamper) Step {
	all := Step{Meta: obj.Metadata(), Optional: true}
	for _, rules := range rings {
		if rules.HasStamps(obj) {
			step := rules.Next(obj.With(all.Meta), Goal{})
			all.Meta, all.RemoveConditions = step.Meta, append(all.RemoveConditions, step.RemoveConditions...)
			all.KeepLabels = append(all.KeepLabels, step.KeepLabels...)
			all.Optional = all.Optional && step.Optional
		}
	}
	return all
}

func (r *Rules) leave(obj *Object, step *Step) {
	_, step.Moves = obj.Labels[r.PartitionLabel]
	if step.Moves {
		delete(step.Meta.Labels, r.ShardDrainLabel)
	}
	for _, key := range r.ownLabels {
		delete(step.Meta.Labels, key)
	}
	r.setFinalizer(&step.Meta, "", false)
	if r.Members.ServerReconciles {
		step.RemoveConditions = []string{v1alpha1.ReconciledCondition(r.Ring.Name)}
	}
}

// keepShard leaves an object on its shard when the Ring lets go of its whole resource. The webhook has
// stopped by then, so an update may already have dropped the label.
func (r Stamper) keepShard(obj *Object, step *Step) {
	partition, placed := v1alpha1.ParsePartition(obj.Labels[r.PartitionLabel])
	if !placed || r.ShardLabel == "" || (!obj.Resource.Leaving && r.Ring.DeletionTimestamp == nil) {
		return
	}
	if obj.Labels[r.ShardLabel] != "" {
		step.KeepLabels = []string{r.ShardLabel}
	} else if shard := r.Shards.Place(partition).Shard; shard != "" {
		step.Meta.Labels[r.ShardLabel] = shard
	}
}
