package stamp

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Right is a set of verbs on a resource, cluster-wide.
type Right struct {
	schema.GroupResource
	Subresource string
	Verbs       []string
	// Optional rights are needed in some cases only, so a Ring is registered without them.
	Optional bool
	// Note says what whoever grants it should know; empty if nothing.
	Note string
}

// ServerRights returns what the server needs in order to stamp by the rules and to undo that.
func (r *Rules) ServerRights() []Right {
	var rights []Right
	builtin := r.Members.ServerReconciles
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
			rights = append(rights, Right{GroupResource: res.GroupResource(), Verbs: []string{"delete"}, Optional: true,
				Note: "Delete on " + res.GroupResource().String() + " is needed only with OwnerReferencesPermissionEnforcement."})
		}
		if builtin && res.HasStatus {
			// A resource that has been taken out of the spec may never have had conditions.
			listed := r.Ring.Spec.Resource(res.GroupResource())
			status := Right{
				GroupResource: res.GroupResource(), Subresource: "status", Verbs: []string{"patch"},
				Optional: listed == nil || reportsWithEvents(*listed),
			}
			if status.Optional {
				status.Note = "Patch on " + res.GroupResource().String() +
					"/status is needed only to take off conditions that were written earlier."
			}
			rights = append(rights, status)
		}
	}
	return append(rights, r.rbacRights()...)
}

// rbacRights are what the API server asks of whoever changes a role or a binding, if only its labels,
// without holding all that it grants.
func (r *Rules) rbacRights() (rights []Right) {
	lists := func(resource string) bool {
		return r.Resource(schema.GroupResource{Group: rbacv1.GroupName, Resource: resource}) != nil
	}
	for _, need := range []struct {
		needed         bool
		verb, resource string
	}{
		{lists("roles"), "escalate", "roles"},
		{lists("clusterroles"), "escalate", "clusterroles"},
		{lists("rolebindings"), "bind", "roles"},
		{lists("rolebindings") || lists("clusterrolebindings"), "bind", "clusterroles"},
	} {
		if need.needed {
			rights = append(rights, Right{
				GroupResource: schema.GroupResource{Group: rbacv1.GroupName, Resource: need.resource}, Verbs: []string{need.verb},
				Note: "The right to " + need.verb + " " + need.resource +
					" lets the server gain any other. Leave roles and bindings out of the Ring if you can.",
			})
		}
	}
	return rights
}
