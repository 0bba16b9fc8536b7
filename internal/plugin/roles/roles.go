// Package roles works out the least RBAC that the server and the members need for a Ring.
package roles

import (
	"path"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Object is a role or a binding.
type Object struct {
	runtime.Object
	// Purpose says who needs the object. It is printed above it as a comment.
	Purpose string
}

// Accounts are those to whom roles are bound.
type Accounts struct {
	// Members gets the members' roles. If it is nil, they are not bound.
	Members *rbacv1.Subject
	// PodWatcher is the server's account, for its optional right on the members' Pods. If it is nil, that right is left
	// out.
	PodWatcher *rbacv1.Subject
}

// For returns the roles for a Ring.
// Only Leases members get roles: Builtin members are the server, and Named shards never read a Ring.
func For(rules *stamp.Rules, accounts Accounts) []Object {
	ring := rules.Ring
	server := &rbacv1.ClusterRole{TypeMeta: typeMeta("ClusterRole"), ObjectMeta: metav1.ObjectMeta{
		Name: "signet-ring-" + ring.Name, Labels: map[string]string{v1alpha1.LabelAggregateToServer: "true"},
	}}
	purpose := []string{"What the server needs for Ring " + ring.Name + ". Apply it before the Ring, and delete it after."}
	for _, right := range rules.ServerRights() {
		server.Rules = grant(server.Rules, right.Group, path.Join(right.Resource, right.Subresource), right.Verbs...)
		if right.Note != "" {
			purpose = append(purpose, right.Note)
		}
	}
	objects := []Object{{server, strings.Join(purpose, "\n")}}
	if rules.Members.NeedsRole() {
		objects = append(objects, memberRoles(rules, accounts.Members)...)
		if accounts.PodWatcher != nil {
			objects = append(objects, podRole(ring, *accounts.PodWatcher)...)
		}
	}
	return objects
}

// podRole is a Role, because a rule in the aggregated ClusterRole would show the server every Pod in the cluster.
// Its name says that it is optional, because JSON has no comments.
func podRole(ring *v1alpha1.Ring, server rbacv1.Subject) []Object {
	m := metav1.ObjectMeta{Name: "signet-optional-pods-" + ring.Name, Namespace: ring.Spec.Members.Namespace}
	return []Object{
		{
			&rbacv1.Role{TypeMeta: typeMeta("Role"), ObjectMeta: m, Rules: grant(nil, "", "pods", "watch")},
			"Optional: lets the server learn from the kubelet that a member has died, and not wait for its Lease to run out.\n" +
				"The server can then read every Pod in this namespace. --watch-pods=false leaves out this role and its binding.",
		},
		{
			&rbacv1.RoleBinding{
				TypeMeta: typeMeta("RoleBinding"), ObjectMeta: m, Subjects: []rbacv1.Subject{server},
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: m.Name},
			},
			"Optional, as that role is. If the server is not in namespace " + server.Namespace + ", give --server-namespace.",
		},
	}
}

func memberRoles(rules *stamp.Rules, account *rbacv1.Subject) []Object {
	clusterScoped := metav1.ObjectMeta{Name: "signet-member-" + rules.Ring.Name}
	namespaced := metav1.ObjectMeta{Name: clusterScoped.Name, Namespace: rules.Ring.Spec.Members.Namespace}

	clusterRole := &rbacv1.ClusterRole{TypeMeta: typeMeta("ClusterRole"), ObjectMeta: clusterScoped,
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{v1alpha1.Domain}, Resources: []string{"rings"}, ResourceNames: []string{rules.Ring.Name},
			Verbs: []string{"list", "watch"},
		}}}
	for _, res := range rules.Resources {
		clusterRole.Rules = grant(clusterRole.Rules, res.Group, res.Resource, "get", "list", "watch", "patch")
	}
	leaseRole := &rbacv1.Role{
		TypeMeta: typeMeta("Role"), ObjectMeta: namespaced,
		Rules: grant(nil, coordinationv1.GroupName, "leases", "create", "delete", "get", "list", "update"),
	}
	objects := []Object{
		{clusterRole, "What members need to follow the Ring and answer drains. Their reconcilers may need more."},
		{
			leaseRole,
			"What members need to keep their Leases. Only WithoutRing: Elect needs list and delete,\nand it needs this role " +
				"in its ElectionNamespace too, if that is another.",
		},
	}
	if account == nil {
		objects[0].Purpose += "\nThis role and the next are not bound; --service-account adds the bindings."
		return objects
	}
	subjects := []rbacv1.Subject{*account}
	role := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: clusterScoped.Name}
	}
	return append(objects,
		Object{
			Object: &rbacv1.ClusterRoleBinding{
				TypeMeta: typeMeta("ClusterRoleBinding"), ObjectMeta: clusterScoped, Subjects: subjects,
				RoleRef: role("ClusterRole"),
			},
		},
		Object{
			Object: &rbacv1.RoleBinding{
				TypeMeta: typeMeta("RoleBinding"), ObjectMeta: namespaced, Subjects: subjects, RoleRef: role("Role"),
			},
		})
}

// grant adds a resource to the rule that has the same group and verbs, or else to a new rule.
func grant(rules []rbacv1.PolicyRule, group, resource string, verbs ...string) []rbacv1.PolicyRule {
	for i, rule := range rules {
		if rule.APIGroups[0] == group && slices.Equal(rule.Verbs, verbs) {
			rules[i].Resources = append(rules[i].Resources, resource)
			return rules
		}
	}
	return append(rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs})
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}
