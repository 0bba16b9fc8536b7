package member

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/kube/access"
	"github.com/signet-k8s/signet/internal/kube/request"
)

// right is a set of verbs on one resource.
type right struct {
	verbs []string
	on    authorizationv1.ResourceAttributes
}

// baseRights returns the rights that the member needs even while there is no Ring.
func (m *Member) baseRights() []right {
	rights := []right{
		{
			[]string{"list", "watch"}, authorizationv1.ResourceAttributes{
				Group: v1alpha1.Domain, Resource: "rings", Name: m.opts.Ring,
			},
		},
	}
	if namespace := m.opts.ElectionNamespace; namespace != "" {
		rights = append(rights, m.leaseRight(namespace))
	}
	return rights
}

func (m *Member) leaseRight(namespace string) right {
	verbs := []string{"create", "get", "update"}
	if m.opts.ElectionNamespace != "" {
		verbs = append(verbs, "list")
	}
	return right{
		verbs, authorizationv1.ResourceAttributes{Group: coordinationv1.GroupName, Resource: "leases", Namespace: namespace},
	}
}

// memberRights returns the rights for the Lease and for the Ring's resources. Patch is for answering drains.
func (m *Member) memberRights(ring *v1alpha1.Ring) []right {
	rights := []right{m.leaseRight(m.leaseNamespace(ring))}
	if ring.Spec.Members.Type == v1alpha1.MembersBuiltin {
		return rights // The server reports what it lacks on the Ring, and serves the other resources.
	}
	for _, res := range ring.Spec.Resources {
		mapping, err := mappingOf(m.opts.Mapper, res.GroupResource())
		if err != nil {
			continue // The Ring's Ready condition reports a resource that is not served.
		}
		for _, namespace := range m.opts.Namespaces(mapping) {
			rights = append(rights, objectRight(res.GroupResource(), namespace))
		}
	}
	return rights
}

func objectRight(resource schema.GroupResource, namespace string) right {
	return right{
		[]string{"get", "list", "watch", "patch"},
		authorizationv1.ResourceAttributes{Group: resource.Group, Resource: resource.Resource, Namespace: namespace},
	}
}

// drainNamespaces returns one empty name, for all namespaces, if the member's rights allow. A program may have
// children where its cache does not reach, and their root cannot move until their drains are answered.
func (m *Member) drainNamespaces(ctx context.Context, mapping *meta.RESTMapping) []string {
	served, all := m.opts.Namespaces(mapping), []string{metav1.NamespaceAll}
	everywhere := []right{objectRight(mapping.Resource.GroupResource(), metav1.NamespaceAll)}
	if !slices.Equal(served, all) && m.checkRights(ctx, everywhere) != nil {
		return served
	}
	return all
}

// startupGrace is how long an API server that has just started may forbid everything, as it has yet to load the roles.
const startupGrace = 5 * time.Second

// allowed retries while the API server is unreachable or starting, but not if it refuses the credentials.
func (m *Member) allowed(ctx context.Context, attributes authorizationv1.ResourceAttributes) (allowed bool, err error) {
	var refusals streak.Streak
	request.Retry(ctx, request.LogLasting(m.opts.Log, "Cannot reach the API server; retrying"), func() error {
		ctx, cancel := request.WithTimeout(ctx, request.Timeout)
		defer cancel()
		allowed, err = access.Allowed(ctx, m.client, attributes)
		if apierrors.IsForbidden(err) {
			refusals = refusals.Extend(time.Now())
		}
		if apierrors.IsUnauthorized(err) || (apierrors.IsForbidden(err) && refusals.Length() >= startupGrace) {
			return nil
		}
		return err
	})
	return allowed, err
}

// checkRights returns an error that names every missing right. Without it, an informer would only retry.
func (m *Member) checkRights(ctx context.Context, rights []right) error {
	var missing []string
	for _, r := range rights {
		var verbs []string
		for _, r.on.Verb = range r.verbs {
			allowed, err := m.allowed(ctx, r.on)
			if err != nil {
				return err
			}
			if !allowed {
				verbs = append(verbs, r.on.Verb)
			}
		}
		if len(verbs) == 0 {
			continue
		}
		item := strings.Join(verbs, ", ") + " on " + schema.GroupResource{Group: r.on.Group, Resource: r.on.Resource}.String()
		if r.on.Namespace != "" {
			item += " in namespace " + r.on.Namespace
		}
		if r.on.Name != "" {
			item += " (check that the role's resourceNames spell the name as the program does)"
		}
		missing = append(missing, item)
	}
	if len(missing) > 0 {
		return fmt.Errorf("cannot join Ring %s: missing rights to %s. kubectl signet rbac prints the roles", m.opts.Ring,
			strings.Join(missing, "; "))
	}
	return nil
}
