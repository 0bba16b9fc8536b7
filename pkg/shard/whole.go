package shard

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/member/callstack"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
)

// OwnShare is a list option that asks for this member's share only: its partitions, and the dependents that have none.
// Use it where all that can match belongs to the object in hand, so that the member need not cache the whole kind.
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

// readCache calls read, and reports whether the store may have lacked objects meanwhile. It can grow or shrink at any
// time.
func (m *Member) readCache(resource schema.GroupResource, read func() error) (partial bool, err error) {
	partial = m.cache.IsPartial(resource)
	err = read()
	return partial || m.cache.IsPartial(resource), err
}

// list has read give the unsharded answer to a query if wantsAll, and otherwise the share. keep, unless it is nil, is a
// test for the objects of the share.
func (m *Member) list(
	ctx context.Context, q query, wantsAll bool, read func(keep func(labels.Labels) bool) error,
) error {
	if !wantsAll {
		return read(m.cache.Share(q.resource))
	}
	for {
		need, widens := m.needOf(ctx, q)
		readAll := func() error {
			return checked(func() error { return m.checkComplete(ctx, q, !widens) }, func() error { return read(nil) })
		}
		if !widens {
			return readAll()
		}
		err := m.cacheWhole(ctx, q.resource, need,
			"a list could match other members' objects; pass shard.OwnShare if it cannot")
		if err != nil {
			return err
		}
		partial, err := m.readCache(q.resource, readAll)
		if err != nil || !partial {
			return err
		}
		if !sleep.For(ctx, 10*time.Millisecond) { // The store is changing its filter.
			return context.Cause(ctx)
		}
	}
}

// needOf returns for how long a query needs more than the share, if it does.
func (m *Member) needOf(ctx context.Context, q query) (_ partitioncache.Need, widens bool) {
	ring := m.membership.Tracker.Snapshot().Ring
	switch {
	case ring == nil:
		return partitioncache.ForGood, true
	case m.anyInHand(ctx, func(h *inHand) bool { return h.isNamedByUID(&ring.Spec, q) }):
		return 0, false
	case m.anyInHand(ctx, func(h *inHand) bool { return h.hasNamespace(ring, q) }):
		// While objects wait for their stamps, those of one namespace may be in several partitions, or in none.
		return partitioncache.UntilBackfilled,
			!meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionBackfilled)
	default:
		return partitioncache.ForGood, true
	}
}

// followRead makes sure that a reconcile hears of later changes to an object that it has read, as it would unsharded,
// even if that is in the share today. found is nil if there is no such object.
func (m *Member) followRead(
	ctx context.Context, kind schema.GroupVersionKind, name types.NamespacedName, found client.Object,
) error {
	ring := m.membership.Tracker.Snapshot().Ring
	if ring == nil {
		return nil
	}
	read := reading{Key: inflight.Key{Kind: kind.GroupKind(), NamespacedName: name}, resource: m.resourceOfKind(kind)}
	read.entry.Partition = -1
	if found != nil {
		read.exists = true
		read.entry = m.cache.Labels.EntryOf(found)
	}
	if found == nil && isDependent(&ring.Spec, read.resource) && m.scope.covers(kind, name.Namespace) {
		for hand := range m.inHand(ctx) {
			m.missing.add(miss{kind, name}, hand.Key)
		}
	}
	if read.isEveryonesInput(&ring.Spec) || m.anyInHand(ctx, func(h *inHand) bool { return h.staysWith(ring, read) }) {
		return nil
	}
	return m.cacheWhole(ctx, read.resource, partitioncache.ForGood, "a reconcile has read an object of another family")
}

func (m *Member) cacheWhole(
	ctx context.Context, resource schema.GroupResource, need partitioncache.Need, why string,
) error {
	first, err := m.cache.Widen(ctx, resource, need)
	if first {
		if need == partitioncache.UntilBackfilled {
			why = "the share of a namespace is incomplete until the Ring is Backfilled"
		}
		m.wholeCaches.Add(1)
		m.log.Info("Caching all objects of a resource", "resource", resource.String(), "reason", why)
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
