package stamp

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Right is a set of verbs on a resource, cluster-wide.
type Right struct {
	schema.GroupResource
	Subresource string
	Verbs       []string
	// Optional rights are needed in some cases only, so a Ring is registered without them.
	Optional bool
}

// ServerRights returns what the server needs in order to stamp by the rules and to undo that.
func (r *Rules) ServerRights() []Right {
	var rights []Right
	builtin := r.Ring.Spec.Members.Type == v1alpha1.MembersBuiltin
	for _, res := range r.Resources {
		right := Right{GroupResource: res.GroupResource(), Verbs: []string{"get", "list", "watch", "patch"}}
		deletes := builtin && slices.ContainsFunc(r.Resources, func(above *Resource) bool {
			return above.Finalizer != "" && slices.Contains(above.Descendants(), res)
		})
		if deletes {
			right.Verbs = append(right.Verbs, "delete")
		}
		rights = append(rights, right)
		if res.NamesOwners() && !deletes {
			// OwnerReferencesPermissionEnforcement asks this of whoever changes a reference.
			rights = append(rights, Right{GroupResource: res.GroupResource(), Verbs: []string{"delete"}, Optional: true})
		}
		if builtin && res.HasStatus {
			// With Events, this serves only to take off a condition that was written earlier.
			rights = append(rights, Right{GroupResource: res.GroupResource(), Subresource: "status", Verbs: []string{"patch"}, Optional: res.ReportsWithEvents})
		}
	}
	return rights
}
