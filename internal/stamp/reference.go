package stamp

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// WhyNoReference says why a stored object has no reference to the owner that it names, although that owner exists. It
// returns nothing if the object has one, or is due to get one.
func (r *Rules) WhyNoReference(obj *Object, claim Claim, owner types.UID) string {
	switch {
	case !claim.ByName || (claim.UID == owner && r.OwnReference(obj) == nil):
		return ""
	case claim.Withheld != "":
		return claim.Withheld
	case r.referenceWasRemoved(obj, owner):
		return "the reference was removed, and is not put back"
	default:
		return ""
	}
}

func (r *Rules) referenceWasRemoved(obj *Object, owner types.UID) bool {
	return obj.Labels[r.OwnerLabel] == string(owner) && indexOfOwner(obj.OwnerReferences, owner) < 0
}

// referenceNew sets the reference that a new object should have. One that came with a copy or a restore
// may point at an owner that is gone, and the garbage collector would then delete the new object.
func (r *Rules) referenceNew(obj *Object, goal Goal, m *Metadata) {
	if goal.Owner == nil || goal.Owner.Deleting || !goal.InScope {
		goal.reference = nil
	}
	r.setReference(obj, m, goal.reference)
}

// nextReference sets the reference that a stored object should have.
func (r *Rules) nextReference(obj *Object, goal Goal, m *Metadata) {
	switch {
	case goal.reference != nil && r.referenceWasRemoved(obj, goal.reference.UID):
		// Another writer removed the reference, so it is not put back. The owner label stays to record that.
	case goal.setsReference:
		r.setReference(obj, m, goal.reference)
	case whyWithheld(obj) != "":
		// The object is leaving the Ring. Once the owner label is off, the reference could no longer be recognized as
		// Signet's.
		r.setReference(obj, m, nil)
	}
}

// setReference makes want, or nothing, the one reference that Signet has on the object.
func (r *Rules) setReference(obj *Object, m *Metadata, want *metav1.OwnerReference) {
	if ours := r.OwnReference(obj); ours != nil && want != nil && ours.UID == want.UID {
		// The garbage collector cannot follow a reference to a version that is no longer served.
		m.OwnerReferences[indexOfOwner(m.OwnerReferences, ours.UID)].APIVersion = want.APIVersion
		return
	}
	m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool { return r.isOurs(obj, ref) })
	delete(m.Labels, r.OwnerLabel)
	// A reference that someone else made to the same owner is enough, and stays theirs.
	if want != nil && indexOfOwner(m.OwnerReferences, want.UID) < 0 {
		m.OwnerReferences = append(m.OwnerReferences, *want)
		m.Labels[r.OwnerLabel] = string(want.UID)
	}
}

// restoreReference leaves an updated object with Signet's stored reference and no other of Signet's.
// One that comes in a saved copy may be to an owner that is gone, and would have the object collected.
func (r *Rules) restoreReference(old, obj *Object, m *Metadata) (warnings []string) {
	restore(m.Labels, old.Labels, r.OwnerLabel)
	m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool {
		stale := (r.isOurs(obj, ref) || r.isOurs(old, ref)) && indexOfOwner(old.OwnerReferences, ref.UID) < 0
		if stale {
			warnings = append(warnings, fmt.Sprintf("dropped the ownerReference to %s/%s, which Signet stamped earlier; leave it and the label %s out of manifests",
				clip(ref.Kind, 63), clip(ref.Name, 63), r.OwnerLabel))
		}
		return stale
	})
	stored := r.OwnReference(old)
	if stored == nil {
		return warnings
	}
	switch at := indexOfOwner(m.OwnerReferences, stored.UID); {
	case at >= 0 && r.isOurs(old, m.OwnerReferences[at]):
		m.OwnerReferences[at] = *stored
	case at < 0 && obj.Labels[r.OwnerLabel] != old.Labels[r.OwnerLabel]:
		// An update that drops the reference together with its label is a manifest replacing the object.
		// Keeping the reference spares its author the right to delete, which changing it can require.
		// The garbage collector leaves the label when it orphans, so this never undoes that.
		at = min(indexOfOwner(old.OwnerReferences, stored.UID), len(m.OwnerReferences))
		m.OwnerReferences = slices.Insert(m.OwnerReferences, at, *stored)
	}
	return warnings
}

// WithoutKeptReference returns m, the metadata of an object under admission, without Signet's
// reference. changes is false unless it has one although the object is to be kept.
func (r *Rules) WithoutKeptReference(obj *Object, m Metadata) (_ Metadata, changes bool) {
	if m.Labels[r.OwnerLabel] == "" || obj.Deleting() || obj.Kept() == "" {
		return m, false
	}
	stamped := obj.With(m)
	kept := stamped.Metadata()
	r.setReference(stamped, &kept, nil)
	return kept, r.OwnReference(stamped) != nil
}
