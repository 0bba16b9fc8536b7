package stamp

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// LabelConflict returns a problem if another Named ring has a better claim to one of ring's labels
// on one of its resources. The Ring that already stamps the resource has; between equals, the older.
func LabelConflict(ring *v1alpha1.Ring, rings []v1alpha1.Ring) *field.Error {
	for i := range rings {
		other := &rings[i]
		label, shared := sharedLabel(ring, other)
		if other.Name == ring.Name || !shared {
			continue
		}
		for _, res := range ring.Spec.Resources {
			if name := res.GroupResource(); hasBetterClaim(other, ring, name) {
				return field.Invalid(field.NewPath("spec", "members", "label"), label,
					fmt.Sprintf("Ring %s already claims this label on %s", other.Name, name))
			}
		}
	}
	return nil
}

func sharedLabel(a, b *v1alpha1.Ring) (string, bool) {
	for _, label := range []string{a.Spec.Members.Label, a.Spec.Members.DrainLabel} {
		if label != "" && (label == b.Spec.Members.Label || label == b.Spec.Members.DrainLabel) {
			return label, true
		}
	}
	return "", false
}

func hasBetterClaim(other, ring *v1alpha1.Ring, name schema.GroupResource) bool {
	stamps := func(r *v1alpha1.Ring) bool {
		return slices.Contains(r.Status.Resources, v1alpha1.ResourceStatus{Group: name.Group, Resource: name.Resource})
	}
	wants := slices.ContainsFunc(other.Spec.Resources, func(r v1alpha1.Resource) bool { return r.GroupResource() == name })
	switch {
	case !wants || other.DeletionTimestamp != nil:
		return false
	case stamps(other) != stamps(ring):
		return stamps(other)
	case ring.CreationTimestamp.IsZero(): // The Ring has not been stored yet.
		return true
	case other.CreationTimestamp.Equal(&ring.CreationTimestamp):
		return other.Name < ring.Name
	default:
		return other.CreationTimestamp.Before(&ring.CreationTimestamp)
	}
}
