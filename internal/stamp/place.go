package stamp

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// placeNew replaces the place labels that a new object came with.
func (r Stamper) placeNew(obj *Object, goal Goal, m *Metadata) (warnings []string) {
	delete(m.Labels, r.PartitionLabel)
	delete(m.Labels, r.DrainLabel)
	delete(m.Labels, r.QuarantineLabel)
	// Without drains, an owner that has yet to move is still at work on its old shard, which must see
	// the dependents that it makes. The backfill moves them together.
	if !goal.InScope || (!r.Members.Drains() && goal.Owner != nil && goal.Owner.Moving) {
		return nil
	}
	delete(m.Labels, r.ShardLabel)
	delete(m.Labels, r.ShardDrainLabel)
	if goal.Placed {
		r.SetPlace(m.Labels, goal.Place)
	}
	// If the owner could not be read, the shard that made a dependent is the best guide to where its family is.
	if shard := obj.Labels[r.ShardLabel]; goal.Claim != nil && goal.ownerUnknown && r.Shards.Live(shard) {
		m.Labels[r.ShardLabel] = shard
	}
	// A shard that comes with a partition is a stamp, from a copy or from this webhook's first call.
	if _, stamped := obj.Labels[r.PartitionLabel]; stamped {
		return nil
	}
	return r.shardWarning(obj, *m)
}

// restorePlace undoes an update's changes to the labels of the place, except for the answer to a drain.
func (r *Rules) restorePlace(old, obj *Object, m *Metadata) (warnings []string) {
	restore(m.Labels, old.Labels, r.PartitionLabel)
	if old.Labels[r.DrainLabel] != v1alpha1.DrainRequested || obj.Labels[r.DrainLabel] != v1alpha1.DrainReleased {
		restore(m.Labels, old.Labels, r.DrainLabel)
	}
	if r.restoresShard(old, obj) {
		restore(m.Labels, old.Labels, r.ShardLabel)
		restore(m.Labels, old.Labels, r.ShardDrainLabel)
	}
	return r.shardWarning(obj, *m)
}

func (r *Rules) restoresShard(old, obj *Object) bool {
	if _, placed := r.PlaceOf(old.Labels); !placed || r.ShardLabel == "" {
		return false
	}
	if len(r.Claims(obj)) == 0 && len(r.Claims(old)) == 0 && !r.objectSelector.Matches(labels.Set(obj.Labels)) {
		return false // The root is being pinned by hand.
	}
	// A replaced manifest lacks both labels too, but it also lacks the partition.
	has := func(o *Object, key string) bool { return labels.Set(o.Labels).Has(key) }
	answersDrain := has(old, r.ShardDrainLabel) && !has(obj, r.ShardDrainLabel) && !has(obj, r.ShardLabel) &&
		has(obj, r.PartitionLabel)
	return !answersDrain
}

func (r *Rules) shardWarning(obj *Object, m Metadata) []string {
	if value, ok := obj.Labels[r.ShardLabel]; !ok || value == m.Labels[r.ShardLabel] {
		return nil
	}
	return []string{
		fmt.Sprintf(
			"label %s is the Ring's to set, so your value was replaced; to pin an object, put its key in a pool of the Ring",
			r.ShardLabel,
		),
	}
}
