// Package stamp decides which metadata an object should carry under a Ring. It does no I/O:
// callers supply the resources' mappings and the objects' owners.
//
// Compile turns a Ring into Rules. A Stamper's Goal says where an object belongs. OnCreate and OnUpdate
// (admission.go) and Next (step.go) turn that into metadata. Guard (guard.go) takes out what could do harm.
//
// stamps.go lists the stamps, and each has a file: place.go, reference.go, finalizer.go and creator.go.
// A new one gets a file, a line in stamps.go and a call from each of those three functions, and the
// webhook's match conditions must notice when it changes.
package stamp

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/membership"
)

// Rules are a compiled Ring. They never change, and are safe for concurrent use.
type Rules struct {
	// Ring is the Ring they were compiled from. Its status may be out of date.
	Ring *v1alpha1.Ring
	// Resources has every owner before its dependents, except within a Cycle.
	Resources []*Resource
	// ExcludedNamespaces are never in scope.
	ExcludedNamespaces []string
	Members            membership.Kind
	// Labels and OwnerLabels are the keys of the labels that the Ring stamps. Labels equals Members.Labels.
	membership.Labels
	OwnerLabels []string

	ownLabels         []string
	ownFinalizer      string
	namespaceSelector labels.Selector
	objectSelector    labels.Selector
}

// Stamper stamps by a Ring's rules and, where the stamps name shards, by one version of its table.
type Stamper struct {
	*Rules
	Shards *membership.Shards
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

// NamespaceInScope reports whether the Ring covers a namespace. Goal takes this for granted of a
// namespaced object, because at admission the API server has already checked.
func (r *Rules) NamespaceInScope(name string, namespaceLabels map[string]string) bool {
	return !slices.Contains(r.ExcludedNamespaces, name) && r.namespaceSelector.Matches(labels.Set(namespaceLabels))
}
