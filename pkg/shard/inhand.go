package shard

import (
	"context"
	"iter"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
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

// inHand yields the object of the context's reconcile. For a context that has none, it yields all that are being
// reconciled.
func (m *Member) inHand(ctx context.Context) iter.Seq[*inHand] {
	return func(yield func(*inHand) bool) {
		if hand, ok := ctx.Value(inHandKey{}).(*inHand); ok {
			yield(hand)
			return
		}
		m.hands.Range(func(hand, _ any) bool { return yield(hand.(*inHand)) })
	}
}

func (m *Member) anyInHand(ctx context.Context, test func(*inHand) bool) bool {
	for hand := range m.inHand(ctx) {
		if test(hand) {
			return true
		}
	}
	return false
}

// reading is the outcome of a Get.
type reading struct {
	inflight.Key
	resource schema.GroupResource
	exists   bool
	entry    partitioncache.Entry
}

// isEveryonesInput reports whether the object is of a kind that is not in the Ring, or is a dependent with no
// partition. Such a dependent is in every cache, unless it is missing or the Ring hides it.
func (r reading) isEveryonesInput(spec *v1alpha1.RingSpec) bool {
	return spec.Resource(r.resource) == nil || (r.entry.Partition < 0 && isDependent(spec, r.resource))
}

func isDependent(spec *v1alpha1.RingSpec, resource schema.GroupResource) bool {
	listed := spec.Resource(resource)
	return listed != nil && len(listed.Owners) > 0
}

// staysWith reports whether an object that was read goes wherever the object in hand does. Two roots may have one
// partition by chance, and part at the next change of keys.
func (h *inHand) staysWith(ring *v1alpha1.Ring, read reading) bool {
	spec := &ring.Spec
	switch {
	case h.Key == read.Key:
		return true
	case h.isOwnedBy(read.Key) && (!read.exists || (read.entry.Draining && isDependent(spec, h.resource))):
		return true // An owner moves after its dependents.
	case read.exists && read.entry.Partition != h.Partition:
		return false
	case read.exists && (isDependent(spec, read.resource) || isDependent(spec, h.resource)):
		return true
	default:
		return h.hasNamespace(ring, query{resource: read.resource, namespace: read.Namespace})
	}
}

func (h *inHand) isOwnedBy(owner inflight.Key) bool {
	return slices.ContainsFunc(h.owners, func(ref metav1.OwnerReference) bool {
		return ref.Kind == owner.Kind.Kind && ref.Name == owner.Name &&
			(owner.Namespace == "" || owner.Namespace == h.Key.Namespace)
	})
}

// query is what a list asks for, as far as that can show that the share has the whole answer.
type query struct {
	resource  schema.GroupResource
	namespace string
	// values are those that a label or an index must have.
	values []string
	// selector may be nil.
	selector labels.Selector
}

// isNamedByUID reports whether a query can match only dependents of the object in hand.
func (h *inHand) isNamedByUID(spec *v1alpha1.RingSpec, q query) bool {
	hasUID := func(value string) bool { return strings.Contains(value, string(h.uid)) }
	return h.uid != "" && slices.ContainsFunc(q.values, hasUID) && slices.Contains(ancestors(spec, q.resource), h.resource)
}

// hasNamespace reports whether a query is for a namespace whose objects all belong in the partition of the object in
// hand.
func (h *inHand) hasNamespace(ring *v1alpha1.Ring, q query) bool {
	spec := &ring.Spec
	return q.namespace != "" && spec.ObjectSelector == nil &&
		keyedByNamespace(spec, append(ancestors(spec, q.resource), q.resource)) &&
		placement.KeysOf(ring).PartitionOf(q.namespace) == h.Partition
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
