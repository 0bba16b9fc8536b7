package shard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/apipath"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/selfstamp"
)

var namespaces = schema.GroupResource{Resource: "namespaces"}

// inspectWrites reports unguarded writes, keeps the partition on dependents, and keeps stamps out of templates and
// selectors. It is in the transport so that it covers every kind of client.
func (m *Member) inspectWrites(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		selectsByStamp := strings.Contains(req.URL.RawQuery, v1alpha1.Domain)
		if req.Method == http.MethodGet && !selectsByStamp {
			return next.RoundTrip(req)
		}
		target, ok := apipath.Parse(req.URL.Path)
		if !ok || m.isServer {
			return next.RoundTrip(req)
		}
		ctx := req.Context()
		resource, name := target.Resource, target.NamespacedName
		if selectsByStamp && !m.stamps(resource) {
			req = selfstamp.WithoutTermsInQuery(m.ring, req)
		}
		if req.Method == http.MethodGet {
			return next.RoundTrip(req)
		}
		if isUnguarded(ctx) {
			m.reportUnguarded(ctx, resource)
		}
		if selfstamp.MayHaveCopies(req, target) {
			sign := "." + v1alpha1.Domain
			if resource.Group == appsv1.GroupName && name.Name != "" {
				sign = ""
			}
			var err error
			req, err = selfstamp.LeaveOut(req, m.storedObject(next, req, resource, name), sign)
			if err != nil {
				return nil, err
			}
		}
		state := m.membership.Tracker.Snapshot()
		if !m.membership.Joinable(state.Ring) || state.Ring.Spec.Members.Type != v1alpha1.MembersLeases || state.AllInUse ||
			target.IsSubresource {
			return next.RoundTrip(req)
		}
		spec := state.Ring.Spec.Resource(resource)
		if spec == nil {
			return next.RoundTrip(req)
		}
		return selfstamp.Send(next, req, selfstamp.Stamp{
			Label:  m.cache.Labels.Partition,
			Stored: m.cache.LabelsOf(resource, name),
			New: func(obj metav1.Object) string {
				if resource == namespaces {
					return "" // Its own labels decide whether it is in the Ring's scope.
				}
				return m.partitionOfNew(ctx, spec.Owners, name.Namespace, obj.GetOwnerReferences())
			},
		})
	})
}

// partitionOfNew returns the partition of a new object's owner, or nothing. If the owner is not cached, or only an
// expression could name it, the partition of the work that makes the object stands in until the server is back.
//
// The object's namespace must be known to be in the Ring's scope, because that owner or that work is in it. Elsewhere
// the server would take the label off, the controller would see its child deleted, and it would make one after another.
func (m *Member) partitionOfNew(
	ctx context.Context, owners []v1alpha1.Owner, namespace string, refs []metav1.OwnerReference,
) string {
	owned := slices.ContainsFunc(owners, func(o v1alpha1.Owner) bool { return o.NameExpression != "" })
	controllerFirst := func(a, b metav1.OwnerReference) int {
		return cmp.Compare(oneIf(ptr.Deref(b.Controller, false)), oneIf(ptr.Deref(a.Controller, false)))
	}
	for _, ref := range slices.SortedStableFunc(slices.Values(refs), controllerFirst) {
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		mapping, err := m.GetRESTMapper().RESTMapping(kind.GroupKind())
		if err != nil || !slices.ContainsFunc(owners, func(o v1alpha1.Owner) bool {
			return o.GroupResource() == mapping.Resource.GroupResource()
		}) {
			continue
		}
		resource, owner := mapping.Resource.GroupResource(), types.NamespacedName{Namespace: namespace, Name: ref.Name}
		if resource == namespaces && ref.Name == namespace {
			owner.Namespace = ""
		}
		// A cluster-scoped owner of a namespaced object is not found under this name.
		if partition := m.cache.LabelsOf(resource, owner)[m.cache.Labels.Partition]; partition != "" {
			return partition
		}
		owned = true
		break
	}
	if work, ok := inflight.WorkOf(ctx); ok && owned && work.Key.Namespace == namespace {
		return strconv.Itoa(work.Partition)
	}
	return ""
}
