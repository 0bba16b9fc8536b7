package stamp

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// markOf returns the position of the owner label that holds a UID, or -1.
func (r *Rules) markOf(labels map[string]string, uid types.UID) int {
	return slices.IndexFunc(r.OwnerLabels, func(key string) bool { return uid != "" && labels[key] == string(uid) })
}

// setMarks makes the owner labels hold those UIDs, in order.
func (r *Rules) setMarks(m *Metadata, uids []types.UID) {
	for i, key := range r.OwnerLabels {
		if i < len(uids) {
			m.Labels[key] = string(uids[i])
		} else {
			delete(m.Labels, key)
		}
	}
}

// isPlain reports whether a reference has the form of those that Signet stamps.
func isPlain(ref metav1.OwnerReference) bool {
	blocks := ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
	return !isController(ref) && !blocks
}

// isOurs reports whether Signet stamped a reference. The label alone does not show that: some
// controllers copy labels to the objects they control.
func (r *Rules) isOurs(obj *Object, ref metav1.OwnerReference) bool {
	return isPlain(ref) && r.markOf(obj.Labels, ref.UID) >= 0
}

// OwnReferences returns the ownerReferences that Signet stamped on an object.
func (r *Rules) OwnReferences(obj *Object) (ours []metav1.OwnerReference) {
	for _, ref := range obj.OwnerReferences {
		if r.isOurs(obj, ref) {
			ours = append(ours, ref)
		}
	}
	return ours
}

// looksOurs reports whether a reference without a label may be one that an earlier Ring left behind, or that came in a
// copy. Where an expression reads the references, one can be the very reason for its claim, and so is never taken for
// that.
func looksOurs(obj *Object, ref metav1.OwnerReference, claims []Claim) bool {
	return isPlain(ref) && !obj.Resource.namesByReference() &&
		slices.ContainsFunc(claims, func(c Claim) bool { return c.names(obj, ref) })
}

// markedByAnyRing reports whether this Ring or another has an owner label for a reference.
func markedByAnyRing(obj *Object, ref metav1.OwnerReference) bool {
	for key, value := range obj.Labels {
		if value == string(ref.UID) && strings.Contains(key, v1alpha1.OwnerLabel("")) {
			return true
		}
	}
	return false
}

// isLeftOver reports whether a reference to a named owner was stamped by a Ring that is gone: no label marks
// it, and no field manager but Signet's has written it.
func isLeftOver(obj *Object, ref metav1.OwnerReference) bool {
	return isPlain(ref) && slices.Contains(obj.UnmanagedOwners, ref.UID) && !obj.Resource.namesByReference() &&
		!markedByAnyRing(obj, ref)
}
