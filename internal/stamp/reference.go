package stamp

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// isOurs reports whether Signet stamped a reference. The label alone does not show that: some
// controllers copy labels to the objects they control.
func (r *Rules) isOurs(obj *Object, ref metav1.OwnerReference) bool {
	blocks := ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
	return ref.UID != "" && string(ref.UID) == obj.Labels[r.OwnerLabel] && !isController(ref) && !blocks
}

// OwnReference returns the ownerReference that Signet stamped on an object, or nil.
func (r *Rules) OwnReference(obj *Object) *metav1.OwnerReference {
	for i, ref := range obj.OwnerReferences {
		if r.isOurs(obj, ref) {
			return &obj.OwnerReferences[i]
		}
	}
	return nil
}

// WhyNoReference says why an object at rest has no reference to the owner that it names, although
// that owner exists. It returns nothing if the object has one, or is due to get one.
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

// nextReference sets the reference that a stored object should have.
func (r *Rules) nextReference(obj *Object, goal Goal, m *Metadata) {
	switch {
	case goal.reference != nil && r.referenceWasRemoved(obj, goal.reference.UID):
		// The other writer wins. The label stays, as the record of that.
	case goal.setsReference:
		r.setReference(obj, m, goal.reference)
	case whyWithheld(obj) != "":
		// The object is leaving the Ring. Once the label is off, nothing could tell the reference as Signet's.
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
	stamped := *obj
	stamped.Labels, stamped.Annotations, stamped.Finalizers, stamped.OwnerReferences = m.Labels, m.Annotations, m.Finalizers, m.OwnerReferences
	kept := stamped.Metadata()
	r.setReference(&stamped, &kept, nil)
	return kept, r.OwnReference(&stamped) != nil
}

func indexOfOwner(references []metav1.OwnerReference, owner types.UID) int {
	return slices.IndexFunc(references, func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}

func isController(ref metav1.OwnerReference) bool { return ref.Controller != nil && *ref.Controller }

func sameReferences(a, b []metav1.OwnerReference) bool {
	return slices.EqualFunc(a, b, func(x, y metav1.OwnerReference) bool {
		return x == y || equality.Semantic.DeepEqual(x, y)
	})
}
