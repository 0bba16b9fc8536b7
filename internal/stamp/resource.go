package stamp

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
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
	// ReportsWithEvents is whether a Builtin member is to keep no condition on the objects.
	ReportsWithEvents bool
	// CanBeRoot is whether an object with no owner is in scope.
	CanBeRoot bool
	// ReadsBody is whether the stamps depend on Object.Body.
	ReadsBody bool
	// VersionPinned is whether the Ring names the version.
	VersionPinned bool
	// Owners and Dependents are the resources directly above and below this one.
	Owners, Dependents []*Resource
	// Cycle has the resources that are both above and below this one, itself included. It is empty if there are none.
	Cycle []*Resource
	// MoveAfter are the resources that change shard before this one's roots do.
	MoveAfter []*Resource
	// Controller is the one of a Named shard's controllers that works on the resource, if the Ring says.
	Controller string

	key         *expression
	names       []ownerName
	busy, ready *predicate
}

// NeedsBody reports whether the stamps, or the time to write them, depend on Object.Body.
func (r *Resource) NeedsBody() bool { return r.ReadsBody || r.busy != nil || r.ready != nil }

type ownerName struct {
	owner      *Resource
	expression *expression
}

// NamesOwners reports whether Signet stamps ownerReferences on the resource's objects.
func (r *Resource) NamesOwners() bool { return len(r.names) > 0 }

// NamedOwners returns the resources in which the objects can name an owner.
func (r *Resource) NamedOwners() (owners []*Resource) {
	for _, name := range r.names {
		owners = append(owners, name.owner)
	}
	return owners
}

// HasFixedKey reports whether an object's name alone gives its key.
func (r *Resource) HasFixedKey() bool { return len(r.Owners) == 0 && r.key == nil }

// Descendants returns the resources below r, at any depth. In a Cycle, r is among them.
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

// OwnerFor returns the listed owner resource that a reference points into, or nil.
func (r *Resource) OwnerFor(ref metav1.OwnerReference) *Resource {
	for _, owner := range r.Owners {
		if owner.isKindOf(ref) {
			return owner
		}
	}
	return nil
}

func (r *Resource) isKindOf(ref metav1.OwnerReference) bool {
	return r.Kind == ref.Kind && r.Group == schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group
}

// GroupKind returns the kind's name.
func (m Mapping) GroupKind() schema.GroupKind { return schema.GroupKind{Group: m.Group, Kind: m.Kind} }
