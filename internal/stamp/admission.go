package stamp

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// OnCreate returns the metadata that a new object should have, and warnings for its creator.
// Stamps that it arrived with count for nothing.
func (r *Rules) OnCreate(obj *Object, goal Goal, creator string) (Metadata, []string) {
	m, warnings := obj.Metadata(), slices.Clone(goal.Warnings)

	// A reference that came with a copy or a restore may point at an owner that is gone, and the
	// garbage collector would then delete the new object.
	reference := goal.reference
	if goal.Owner == nil || goal.Owner.Deleting || !goal.InScope {
		reference = nil
	}
	r.setReference(obj, &m, reference)
	delete(m.Labels, r.PartitionLabel)
	delete(m.Labels, r.DrainLabel)

	if !goal.InScope {
		r.setFinalizer(&m, "", false)
		if obj.Resource.RecordCreator && m.Annotations[v1alpha1.AnnotationCreatedBy] != creator {
			delete(m.Annotations, v1alpha1.AnnotationCreatedBy)
		}
		return m, warnings
	}

	r.setFinalizer(&m, r.finalizerOf(obj), true)
	if obj.Resource.RecordCreator {
		m.Annotations[v1alpha1.AnnotationCreatedBy] = creator
	}
	// A root that has yet to be taken over is still at work on its old shard, which must see the
	// dependents that it makes. The backfill moves them together.
	if r.named() && r.ShardDrainLabel == "" && goal.Owner != nil && goal.Owner.Moving {
		return m, warnings
	}
	delete(m.Labels, r.ShardLabel)
	delete(m.Labels, r.ShardDrainLabel)
	if goal.Placed {
		r.setPlace(&m, goal.Place)
	}
	// With the owner unread, the shard that made a dependent knows best where its family is now.
	if shard := obj.Labels[r.ShardLabel]; goal.Claim != nil && !goal.setsReference && r.liveShards[shard] {
		m.Labels[r.ShardLabel] = shard
	}
	return m, append(warnings, r.shardWarning(obj, m)...)
}

// OnUpdate returns the metadata of an updated object with its stamps as they were, and warnings for
// the user. It works nothing out anew: that is left to the backfill, which can do it in order.
func (r *Rules) OnUpdate(old, obj *Object) (Metadata, []string) {
	m := obj.Metadata()
	if old.Deleting() {
		return m, nil // A finalizer that came back now would never be removed.
	}
	if obj.Resource.RecordCreator {
		restore(m.Annotations, old.Annotations, v1alpha1.AnnotationCreatedBy)
	}

	restore(m.Labels, old.Labels, r.PartitionLabel)
	restore(m.Labels, old.Labels, r.OwnerLabel)
	if old.Labels[r.DrainLabel] != v1alpha1.DrainRequested || obj.Labels[r.DrainLabel] != v1alpha1.DrainReleased {
		restore(m.Labels, old.Labels, r.DrainLabel)
	}

	warnings := r.restoreReference(old, obj, &m)

	if !slices.Contains(old.Finalizers, r.ownFinalizer) {
		r.setFinalizer(&m, "", false)
	}
	// An operator's finalizer on an object outside the Ring is none of Signet's business.
	if want := obj.Resource.Finalizer; r.HasStamps(old) && slices.Contains(old.Finalizers, want) {
		r.setFinalizer(&m, want, true)
	}

	if r.restoresShard(old, obj) {
		restore(m.Labels, old.Labels, r.ShardLabel)
		restore(m.Labels, old.Labels, r.ShardDrainLabel)
	}
	return m, append(warnings, r.shardWarning(obj, m)...)
}

func (r *Rules) restoresShard(old, obj *Object) bool {
	if _, placed := r.PlaceOf(old.Labels); !placed || !r.named() {
		return false
	}
	if len(r.Claims(obj)) == 0 && len(r.Claims(old)) == 0 && !r.objectSelector.Matches(labels.Set(obj.Labels)) {
		return false // The root is being pinned by hand.
	}
	// A replaced manifest lacks both labels too, but it also lacks the partition.
	has := func(o *Object, key string) bool { return labels.Set(o.Labels).Has(key) }
	answersDrain := has(old, r.ShardDrainLabel) && !has(obj, r.ShardDrainLabel) && !has(obj, r.ShardLabel) && has(obj, r.PartitionLabel)
	return !answersDrain
}

func (r *Rules) shardWarning(obj *Object, m Metadata) []string {
	if value, ok := obj.Labels[r.ShardLabel]; !ok || value == m.Labels[r.ShardLabel] {
		return nil
	}
	return []string{fmt.Sprintf("label %s is the Ring's to set, so your value was replaced; to pin an object, leave it out of objectSelector", r.ShardLabel)}
}

func (r *Rules) setPlace(m *Metadata, place Place) {
	m.Labels[r.PartitionLabel] = strconv.Itoa(place.Partition)
	if place.Shard != "" {
		m.Labels[r.ShardLabel] = place.Shard
	}
}
