package shard

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/selfstamp"
)

// resourcePath finds the group, namespace, resource, name and subresource in the path of a request.
var resourcePath = regexp.MustCompile(`/(?:api|apis/([^/]+))/v[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(/[^/]+)?$`)

// inspectWrites reports unguarded writes, and keeps the partition on dependents. It is in the transport so
// that it covers every kind of client.
func (m *Member) inspectWrites(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodGet {
			return next.RoundTrip(req)
		}
		path := resourcePath.FindStringSubmatch(req.URL.Path)
		if path == nil {
			return next.RoundTrip(req)
		}
		ctx, resource, name := req.Context(), schema.GroupResource{Group: path[1], Resource: path[3]}, types.NamespacedName{Namespace: path[2], Name: path[4]}
		if isUnguarded(ctx) {
			m.reportUnguarded(ctx, resource)
		}
		state := m.membership.Tracker.Snapshot()
		if !m.membership.Joinable(state.Ring) || state.Ring.Spec.Members.Type != v1alpha1.MembersLeases || state.AllInUse || path[5] != "" {
			return next.RoundTrip(req)
		}
		spec := resourceOf(state.Ring, resource)
		if spec == nil {
			return next.RoundTrip(req)
		}
		return selfstamp.Send(next, req, selfstamp.Stamp{
			Label:  m.cache.Labels.Partition,
			Stored: m.cache.PartitionOf(resource, name),
			New: func(obj metav1.Object) int {
				return m.partitionOfNew(ctx, spec.Owners, cmp.Or(obj.GetNamespace(), name.Namespace), obj.GetOwnerReferences())
			},
		})
	})
}

// partitionOfNew returns the partition of a new object's owner, or -1 if it has none. If the owner is not cached, or only
// an expression could name it, the partition of the work that makes the object stands in until the server is back.
func (m *Member) partitionOfNew(ctx context.Context, owners []v1alpha1.Owner, namespace string, refs []metav1.OwnerReference) int {
	owned := slices.ContainsFunc(owners, func(o v1alpha1.Owner) bool { return o.NameExpression != "" })
	controllerFirst := func(a, b metav1.OwnerReference) int {
		return cmp.Compare(oneIf(ptr.Deref(b.Controller, false)), oneIf(ptr.Deref(a.Controller, false)))
	}
	for _, ref := range slices.SortedStableFunc(slices.Values(refs), controllerFirst) {
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		mapping, err := m.GetRESTMapper().RESTMapping(kind.GroupKind())
		if err != nil || !slices.ContainsFunc(owners, func(o v1alpha1.Owner) bool { return o.GroupResource() == mapping.Resource.GroupResource() }) {
			continue
		}
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			namespace = ""
		}
		if p := m.cache.PartitionOf(mapping.Resource.GroupResource(), types.NamespacedName{Namespace: namespace, Name: ref.Name}); p >= 0 {
			return p
		}
		owned = true
		break
	}
	if work, ok := inflight.WorkOf(ctx); ok && owned {
		return work.Partition
	}
	return -1
}
