package stamp

import "slices"

// OnCreate returns the metadata that a new object should have, and warnings for its creator.
// Stamps that it arrived with are ignored.
func (r Stamper) OnCreate(obj *Object, goal Goal, creator string) (Metadata, []string) {
	m := obj.Metadata()
	r.referenceNew(obj, goal, &m)
	if goal.InScope {
		r.setFinalizer(&m, r.finalizerOf(obj), true)
	} else {
		r.setFinalizer(&m, "", false)
	}
	recordCreator(obj, goal.InScope, creator, &m)
	warnings := r.placeNew(obj, goal, &m)
	return m, slices.Concat(goal.Warnings, warnings)
}

// OnUpdate returns the metadata of an updated object with its stamps as they were, and warnings for
// the user. It works nothing out anew: that is left to the backfill, which can do it in order.
func (r *Rules) OnUpdate(old, obj *Object) (Metadata, []string) {
	m := obj.Metadata()
	if old.Deleting() {
		return m, nil // A finalizer that came back now would never be removed.
	}
	restoreCreator(old, &m)
	r.restoreFinalizer(old, &m)
	warnings := slices.Concat(r.restoreReferences(old, obj, &m), r.restorePlace(old, obj, &m))
	return m, warnings
}
