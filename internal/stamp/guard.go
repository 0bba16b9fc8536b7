package stamp

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/text"
)

// Guard returns the metadata of an object under admission without what could have it deleted wrongly, or would name a
// false creator. It holds for any object, in the Ring or not. old is nil for a new object.
func (r *Rules) Guard(old, obj *Object, user string, get Getter) (m Metadata, warnings []string) {
	m = obj.Metadata()
	switch {
	case old == nil:
		old = &Object{Resource: obj.Resource}
		r.setReferences(obj, &m, nil) // If the Ring wants them, OnCreate stamps them again.
		recordCreator(obj, false, user, &m)
	case old.Deleting():
		restoreCreator(old, &m)
		return m, nil
	default:
		warnings = r.restoreReferences(old, obj, &m)
		restoreCreator(old, &m)
	}

	// A copy can have lost the label. Its reference is harmless for as long as that very owner lives.
	claims := r.Claims(obj.With(m))
	m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool {
		if indexOfOwner(old.OwnerReferences, ref.UID) >= 0 || !looksOurs(obj, ref, claims) {
			return false
		}
		claim := newClaim(obj, obj.Resource.OwnerFor(ref), ref.Name)
		if claim.Illegal == "" {
			// If the owner cannot be read, the reference stays: it may be someone else's, and nothing would put it back.
			if owner, err := get(claim.ID); err != nil || (owner != nil && owner.UID == ref.UID && !owner.Deleting()) {
				return false
			}
		}
		warnings = append(warnings, fmt.Sprintf("dropped the ownerReference to %s, because no live object has its UID",
			claim))
		return true
	})
	return m, warnings
}

// restoreReferences leaves an updated object with Signet's stored references and no others of Signet's.
// One that comes in a saved copy may be to an owner that is gone, and would have the object collected.
func (r *Rules) restoreReferences(old, obj *Object, m *Metadata) (warnings []string) {
	for _, key := range r.OwnerLabels {
		restore(m.Labels, old.Labels, key)
	}
	m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool {
		stale := (r.isOurs(obj, ref) || r.isOurs(old, ref)) && indexOfOwner(old.OwnerReferences, ref.UID) < 0
		if stale {
			warnings = append(warnings, fmt.Sprintf("dropped the ownerReference to %s/%s, which Signet stamped earlier",
				text.ClipLine(ref.Kind, 63), text.ClipLine(ref.Name, 63)))
		}
		return stale
	})
	for _, stored := range r.OwnReferences(old) {
		switch at := indexOfOwner(m.OwnerReferences, stored.UID); {
		case at >= 0 && isPlain(m.OwnerReferences[at]):
			m.OwnerReferences[at] = stored
		case at < 0 && r.markOf(obj.Labels, stored.UID) < 0:
			// An update that drops the reference together with its label is a manifest replacing the object.
			// Keeping the reference spares its author the right to delete, which changing it can require.
			// The garbage collector leaves the label when it orphans, so this never undoes that.
			at = min(indexOfOwner(old.OwnerReferences, stored.UID), len(m.OwnerReferences))
			m.OwnerReferences = slices.Insert(m.OwnerReferences, at, stored)
		}
	}
	return warnings
}

// WithoutEndedReferences returns m, the metadata of an updated object, without the references whose reason the
// update ends: it stops naming that owner, or leaves the object's lifetime to something else.
func (r *Rules) WithoutEndedReferences(old, obj *Object, m Metadata) (_ Metadata, changes bool) {
	if old.Deleting() || !r.HasStamps(old) || !slices.ContainsFunc(m.OwnerReferences, isPlain) {
		return m, false
	}
	updated := obj.With(m)
	before, after := r.Claims(old), r.Claims(updated)
	wanted := slices.DeleteFunc(r.OwnReferences(updated), func(ref metav1.OwnerReference) bool {
		return !slices.ContainsFunc(after, func(c Claim) bool { return c.Withheld == "" && c.names(updated, ref) })
	})
	next := updated.Metadata()
	r.setReferences(updated, &next, wanted)
	next.OwnerReferences = slices.DeleteFunc(next.OwnerReferences, func(ref metav1.OwnerReference) bool {
		renamed := looksOurs(old, ref, before) && !looksOurs(updated, ref, after) &&
			!slices.ContainsFunc(m.OwnerReferences, isController)
		return yieldsToMark(updated, ref, after) || (renamed && !markedByAnyRing(updated, ref))
	})
	if sameOwners(m.OwnerReferences, next.OwnerReferences) {
		return m, false
	}
	return next, true
}
