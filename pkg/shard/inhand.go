package shard

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

// inHand is an object that is being reconciled. It has no UID if it has been deleted.
type inHand struct {
	inflight.Work
	resource schema.GroupResource
	uid      types.UID
	owners   []metav1.OwnerReference
}

type inHandKey struct{}

// takeInHand records the object of a guarded reconcile, until release is called.
func (m *Member) takeInHand(ctx context.Context, kind schema.GroupVersionKind) (_ context.Context, release func()) {
	hand := &inHand{resource: m.resourceOfKind(kind)}
	hand.Work, _ = inflight.WorkOf(ctx)
	if stored := m.cache.Stored(hand.resource, hand.Key.NamespacedName); stored != nil {
		hand.uid, hand.owners = stored.GetUID(), stored.GetOwnerReferences()
	}
	m.hands.Store(hand, nil)
	return context.WithValue(ctx, inHandKey{}, hand), func() { m.hands.Delete(hand) }
}

// anyInHand tests the object of the context's reconcile. For a context that has none, it tests all that are being reconciled.
func (m *Member) anyInHand(ctx context.Context, test func(*inHand) bool) bool {
	if hand, ok := ctx.Value(inHandKey{}).(*inHand); ok {
		return test(hand)
	}
	for hand := range m.hands.Range {
		if test(hand.(*inHand)) {
			return true
		}
	}
	return false
}

// isOrIsOwnedBy reports whether a name is that of the object itself or of one of its owners, whose place is its own.
func (h *inHand) isOrIsOwnedBy(kind schema.GroupKind, name types.NamespacedName) bool {
	return h.Key == inflight.Key{Kind: kind, NamespacedName: name} || slices.ContainsFunc(h.owners, func(ref metav1.OwnerReference) bool {
		return ref.Kind == kind.Kind && ref.Name == name.Name && (name.Namespace == "" || name.Namespace == h.Key.Namespace)
	})
}

// query is what a list asks for, as far as that can show that the share has the whole answer.
type query struct {
	resource  schema.GroupResource
	namespace string
	// values are those that a label or an index must have.
	values []string
}

// answersFromShare reports whether all objects that a query can match are in the partition of the object in hand.
func (h *inHand) answersFromShare(ring *v1alpha1.Ring, q query) bool {
	above := ancestors(&ring.Spec, q.resource)
	byUID := h.uid != "" && slices.ContainsFunc(q.values, func(value string) bool { return strings.Contains(value, string(h.uid)) })
	if byUID && slices.Contains(above, h.resource) {
		return true
	}
	// While objects wait for their stamps, those of one namespace may be in several partitions, or in none.
	return q.namespace != "" && ring.Spec.ObjectSelector == nil && keyedByNamespace(&ring.Spec, append(above, q.resource)) &&
		meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionBackfilled) && placement.KeysOf(ring).PartitionOf(q.namespace) == h.Partition
}

// ancestors returns the resources whose objects can own those of a resource, at any depth.
func ancestors(spec *v1alpha1.RingSpec, resource schema.GroupResource) (above []schema.GroupResource) {
	for queue := []schema.GroupResource{resource}; len(queue) > 0; queue = queue[1:] {
		listed := spec.Resource(queue[0])
		if listed == nil {
			continue
		}
		for _, owner := range listed.Owners {
			if name := owner.GroupResource(); !slices.Contains(above, name) {
				above, queue = append(above, name), append(queue, name)
			}
		}
	}
	return above
}

// keyedByNamespace reports whether the namespace is the key of every root among some resources.
func keyedByNamespace(spec *v1alpha1.RingSpec, resources []schema.GroupResource) bool {
	return !slices.ContainsFunc(resources, func(name schema.GroupResource) bool {
		listed := spec.Resource(name)
		if listed == nil {
			return true
		}
		canBeRoot := len(listed.Owners) == 0 || listed.WhenUnowned == v1alpha1.UnownedRoot
		return canBeRoot && strings.TrimSpace(listed.KeyExpression) != "object.metadata.namespace"
	})
}
