package stamp

import (
	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Step is the next safe write on the way to a Goal.
type Step struct {
	// Meta is the object's metadata after the step. It may be what the object already carries.
	Meta Metadata
	// Moves is whether the step changes where the object's dependents belong. They go first.
	Moves bool
	// Draining is whether the object then waits for its holder to let go.
	Draining bool
}

// Next returns the step that takes an existing object towards its goal.
func (r *Rules) Next(obj *Object, goal Goal) Step {
	step := Step{Meta: obj.Metadata()}
	m := &step.Meta
	// Changing references under a deletion could change what the garbage collector does with it.
	if !obj.Deleting() {
		r.nextReference(obj, goal, m)
	}
	if goal.InScope || r.HasStamps(obj) {
		completeJobLabels(obj, m)
	}
	if !goal.InScope {
		r.leave(obj, &step)
		return step
	}
	r.setFinalizer(m, r.finalizerOf(obj), !obj.Deleting())
	if r.named() {
		r.moveShard(obj, goal, &step)
	} else {
		r.movePartition(obj, goal, &step)
	}
	return step
}

func (r *Rules) leave(obj *Object, step *Step) {
	if _, step.Moves = obj.Labels[r.PartitionLabel]; step.Moves {
		delete(step.Meta.Labels, r.ShardDrainLabel)
	}
	for _, key := range r.ownLabelKeys() {
		delete(step.Meta.Labels, key)
	}
	r.setFinalizer(&step.Meta, "", false)
}

func (r *Rules) movePartition(obj *Object, goal Goal, step *Step) {
	current, placed := r.PlaceOf(obj.Labels)
	target := goal.Place
	if placed && obj.Deleting() {
		target = current // Its holder must be free to finalize it.
	}
	if placed && current != target && !r.released(obj) {
		step.Meta.Labels[r.DrainLabel] = v1alpha1.DrainRequested
		step.Draining = true
		return
	}
	// Dependents of a released object may have gone ahead, even if it now stays.
	step.Moves = !placed || r.released(obj)
	delete(step.Meta.Labels, r.DrainLabel)
	r.setPlace(&step.Meta, target)
}

func (r *Rules) moveShard(obj *Object, goal Goal, step *Step) {
	current, placed := r.PlaceOf(obj.Labels)
	target, live := goal.Place, r.liveShards[current.Shard]
	if placed && r.holders != nil && goal.Claim != nil && goal.Claim.UID != "" && goal.Owner == nil {
		// Its owner was deleted. A new partition would only race the garbage collector.
		target = Place{Partition: current.Partition, Shard: r.holders[current.Partition]}
	}
	// A shard keeps what it is finalizing. A dependent is finalized by its owner's shard.
	if target.Shard == "" || (live && obj.Deleting() && goal.Owner == nil) {
		target.Shard = current.Shard
	}
	delete(step.Meta.Labels, r.DrainLabel)

	// Shards answer drains on roots only; dependents follow once their root is released.
	if r.ShardDrainLabel != "" && goal.Claim == nil && live && current.Shard != target.Shard {
		step.Meta.Labels[r.ShardDrainLabel] = "true"
		step.Draining = true
		if !placed {
			r.setPlace(&step.Meta, Place{Partition: target.Partition, Shard: current.Shard})
		}
		return
	}
	step.Moves = !placed || current != target
	delete(step.Meta.Labels, r.ShardDrainLabel)
	r.setPlace(&step.Meta, target)
}

// released reports whether the object's holder has let go of it.
func (r *Rules) released(obj *Object) bool {
	if r.named() {
		return obj.Labels[r.ShardLabel] == ""
	}
	return obj.Labels[r.DrainLabel] == v1alpha1.DrainReleased
}
