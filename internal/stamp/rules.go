// Package stamp decides which metadata an object should carry under a Ring. It does no I/O:
// callers supply the resources' mappings and the objects' owners.
//
// Compile turns a Ring into Rules. Rules.Goal says where an object belongs. OnCreate, OnUpdate and
// Next turn that into metadata, for admission and for the backfill.
package stamp

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Mapping is what discovery says about a resource.
type Mapping struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// HasStatus is whether it has a status subresource.
	HasStatus bool
}

// GroupVersionKind returns the resource's kind.
func (m Mapping) GroupVersionKind() schema.GroupVersionKind {
	return m.GroupVersion().WithKind(m.Kind)
}

// Describe names one of the resource's objects in a message, as in "Pod shop/web".
func (m Mapping) Describe(name types.NamespacedName) string {
	if name.Namespace == "" {
		return m.Kind + " " + name.Name
	}
	return m.Kind + " " + name.String()
}

// IsNamespace reports whether the objects are Namespaces, which a namespaceSelector matches by
// their own labels.
func (m Mapping) IsNamespace() bool { return m.Group == "" && m.Resource == "namespaces" }

// Resource is a resource of a Ring, compiled.
type Resource struct {
	Mapping
	// Leaving is whether the resource only has stamps to lose: it was dropped from the spec, or the
	// Ring is being deleted.
	Leaving bool
	// Finalizer is the one that objects get; empty for none.
	Finalizer        string
	FinalizerTimeout time.Duration
	RecordCreator    bool
	// ReportsWithEvents is whether the Ring asks a Builtin member to keep no condition on the objects.
	ReportsWithEvents bool
	// CanBeRoot is whether an object with no owner is in scope.
	CanBeRoot bool
	// ReadsBody is whether an expression needs Object.Body.
	ReadsBody bool
	// VersionPinned is whether the Ring names the version.
	VersionPinned bool
	// Owners and Dependents are the resources directly above and below this one.
	Owners, Dependents []*Resource

	key   *expression
	names []ownerName
}

type ownerName struct {
	owner      *Resource
	expression *expression
}

// NamesOwners reports whether Signet stamps ownerReferences on the resource's objects.
func (r *Resource) NamesOwners() bool { return len(r.names) > 0 }

// Descendants returns the resources below r, at any depth.
func (r *Resource) Descendants() []*Resource {
	found := slices.Clone(r.Dependents)
	for i := 0; i < len(found); i++ {
		for _, d := range found[i].Dependents {
			if !slices.Contains(found, d) {
				found = append(found, d)
			}
		}
	}
	return found
}

// Rules are a compiled Ring. They never change, and are safe for concurrent use.
type Rules struct {
	// Ring is the Ring they were compiled from. Its status may be out of date.
	Ring *v1alpha1.Ring
	// Resources has every owner before its dependents.
	Resources []*Resource
	// ExcludedNamespaces are never in scope.
	ExcludedNamespaces []string
	// The names of the Ring's stamps. ShardLabel and ShardDrainLabel are empty unless it is Named.
	PartitionLabel, DrainLabel, OwnerLabel string
	ShardLabel, ShardDrainLabel            string

	ownFinalizer      string
	partitions        int
	namespaceSelector labels.Selector
	objectSelector    labels.Selector
	holders           []string // by partition; Named only
	liveShards        map[string]bool
}

// Resource returns the resource of that name, or nil.
func (r *Rules) Resource(name schema.GroupResource) *Resource {
	for _, res := range r.Resources {
		if res.GroupResource() == name {
			return res
		}
	}
	return nil
}

// WithTable returns the rules with a Named ring's shards placed as in members.
func (r *Rules) WithTable(members []v1alpha1.MemberStatus) *Rules {
	next := *r
	next.holders = make([]string, r.partitions)
	next.liveShards = make(map[string]bool, len(members))
	for _, member := range members {
		next.liveShards[member.Name] = true
		// A row that does not parse holds nothing, and the coordinator rewrites it.
		held, _ := v1alpha1.ParsePartitionSet(member.Partitions)
		for p := range held.Intersection(v1alpha1.FirstPartitions(r.partitions)).All() {
			next.holders[p] = member.Name
		}
	}
	return &next
}

// NamespaceInScope reports whether the Ring covers a namespace. Goal takes this for granted of a
// namespaced object, because at admission the API server has already checked.
func (r *Rules) NamespaceInScope(name string, namespaceLabels map[string]string) bool {
	return !slices.Contains(r.ExcludedNamespaces, name) && r.namespaceSelector.Matches(labels.Set(namespaceLabels))
}

// Object is as much of an object as stamping needs.
type Object struct {
	Resource *Resource
	metav1.ObjectMeta
	// Body is the whole object, unstructured. It is needed only if Resource.ReadsBody.
	Body map[string]any
}

// Key returns the object's namespace and name.
func (o *Object) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// Deleting reports whether the object is being deleted.
func (o *Object) Deleting() bool { return o.DeletionTimestamp != nil }

// Place is where an object is reconciled.
type Place struct {
	Partition int
	// Shard is the Named shard; empty on other rings, and while no shard is live.
	Shard string
}

// PlaceOf returns the place that labels name. It is not ok without a partition of this Ring.
func (r *Rules) PlaceOf(objectLabels map[string]string) (place Place, ok bool) {
	p, ok := v1alpha1.ParsePartition(objectLabels[r.PartitionLabel])
	return Place{Partition: p, Shard: objectLabels[r.ShardLabel]}, ok && p < r.partitions
}

func (r *Rules) placeOfKey(key string) Place {
	place := Place{Partition: v1alpha1.PartitionOf(key, r.partitions)}
	if r.holders != nil {
		place.Shard = r.holders[place.Partition]
	}
	return place
}

func (r *Rules) named() bool { return r.ShardLabel != "" }

func defaultKey(res *Resource, namespace, name string) string {
	return res.Group + "/" + res.Kind + "/" + namespace + "/" + name
}
