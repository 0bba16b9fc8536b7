package shard

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/callstack"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// OwnShare is a list option that asks for this member's share only: its partitions, and the dependents that have none. Use it
// where all that can match belongs to the object in hand, so that the member need not cache the whole kind.
// Outside a Member it has no effect.
var OwnShare client.ListOption = ownShare{}

type ownShare struct{}

func (ownShare) ApplyToList(*client.ListOptions) {}

// isReconcile reports whether a read is part of a reconcile, even if it was not given that reconcile's context.
func isReconcile(ctx context.Context) bool {
	_, guarded := inflight.WorkOf(ctx)
	return guarded || controller.ReconcileIDFromContext(ctx) != "" || callstack.IsMarked()
}

func isAdmission(ctx context.Context) bool {
	_, err := admission.RequestFromContext(ctx)
	return err == nil
}

// prepareList makes the cache ready for a list. If wantsAll, that must then give the unsharded answer. Otherwise it must
// give the share, and keep is a test for those objects, unless the cache has no others.
func (m *Member) prepareList(ctx context.Context, q query, wantsAll bool) (keep func(labels.Labels) bool, err error) {
	if !wantsAll {
		return m.cache.Share(q.resource), nil
	}
	if ring := m.membership.Tracker.Snapshot().Ring; ring != nil && m.anyInHand(ctx, func(h *inHand) bool { return h.answersFromShare(ring, q) }) {
		return nil, nil
	}
	return nil, m.cacheWhole(ctx, q.resource, "a list could match other members' objects; pass shard.OwnShare if it cannot")
}

// followLiveRead makes sure that a reconcile hears of later changes to an object that it did not find in the share, as it
// would unsharded. found is nil if there is no such object.
func (m *Member) followLiveRead(ctx context.Context, kind schema.GroupVersionKind, name types.NamespacedName, found metav1.Object) error {
	state, resource := m.membership.Tracker.Snapshot(), m.resourceOfKind(kind)
	if state.Ring == nil || m.anyInHand(ctx, func(h *inHand) bool { return h.isOrIsOwnedBy(kind.GroupKind(), name) }) {
		return nil
	}
	listed, partition, placed := state.Ring.Spec.Resource(resource), 0, false
	if found != nil {
		partition, placed = v1alpha1.ParsePartition(found.GetLabels()[m.cache.Labels.Partition])
	}
	// A dependent that is missing is usually about to be made, and one without a partition is shared unless the Ring hides it.
	if listed == nil || (placed && state.InUse.Has(partition)) || (!placed && len(listed.Owners) > 0) {
		return nil
	}
	return m.cacheWhole(ctx, resource, "a reconcile has read an object that is not this member's")
}

func (m *Member) cacheWhole(ctx context.Context, resource schema.GroupResource, why string) error {
	first, err := m.cache.Widen(ctx, resource)
	if first {
		m.wholeCaches.Add(1)
		m.log.Info("Caching all objects of a resource from now on", "resource", resource.String(), "reason", why)
	}
	if err != nil {
		return fmt.Errorf("caching all %s: %w", resource, err)
	}
	return nil
}

// resourceOfKind returns nothing for a kind that is not served. A read of that kind fails too, and says why.
func (m *Member) resourceOfKind(kind schema.GroupVersionKind) schema.GroupResource {
	mapping, err := m.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return schema.GroupResource{}
	}
	return mapping.Resource.GroupResource()
}
