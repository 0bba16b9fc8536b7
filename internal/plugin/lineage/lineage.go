// Package lineage follows ownerReferences upwards, through any kind, from the objects that a Ring leaves out. It finds
// those that belong to a stamped object, and says what the Ring lacks.
package lineage

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/advice"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Nearest returns the shortest line from a stamped owner down to an object, both included, or nil if there is none.
// It visits each owner once, so a cycle of objects ends the search.
func Nearest[T comparable](obj T, owners func(T) []T, stamped func(T) bool) []T {
	below := map[T]T{obj: obj}
	for queue := []T{obj}; len(queue) > 0; queue = queue[1:] {
		for _, owner := range owners(queue[0]) {
			if _, seen := below[owner]; seen {
				continue
			}
			below[owner] = queue[0]
			if !stamped(owner) {
				queue = append(queue, owner)
				continue
			}
			line := []T{owner}
			for at := owner; at != obj; at = below[at] {
				line = append(line, below[at])
			}
			return line
		}
	}
	return nil
}

// References returns an object's ownerReferences with the controller's first, which is the one that a Ring follows.
func References(obj *stamp.Object) []metav1.OwnerReference {
	controller := metav1.GetControllerOfNoCopy(obj)
	if controller == nil {
		return obj.OwnerReferences
	}
	others := slices.DeleteFunc(slices.Clone(obj.OwnerReferences),
		func(ref metav1.OwnerReference) bool { return ref == *controller })
	return slices.Insert(others, 0, *controller)
}

// KindOf returns the kind that a reference names.
func KindOf(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// ResourceOf returns a kind's resource, for reading metadata. It returns nil if the kind is not served.
func ResourceOf(catalog *discover.Catalog, kind schema.GroupKind) *stamp.Resource {
	for _, res := range catalog.Resources {
		if res.GroupKind() == kind {
			return &stamp.Resource{Mapping: res.Mapping}
		}
	}
	return nil
}

// Refused reports whether no Ring may list a resource. It asks the server's own compiler, so the two cannot disagree.
func Refused(name schema.GroupResource) bool {
	ring := &v1alpha1.Ring{Spec: v1alpha1.RingSpec{
		Partitions: 1, Members: v1alpha1.Members{Type: v1alpha1.MembersBuiltin},
		Resources: []v1alpha1.Resource{{Group: name.Group, Resource: name.Resource}},
	}}
	_, problems := stamp.Compile(ring, "", func(schema.GroupResource, string) (stamp.Mapping, error) {
		return stamp.Mapping{}, nil
	})
	return len(problems) > 0
}

// Advise says what to add to a Ring for the last object of a line that Nearest found, given the line's resources.
func Advise(spec *v1alpha1.RingSpec, line []schema.GroupResource) string {
	own := line[len(line)-1]
	if Refused(own) {
		return "nothing can be added, because no Ring may list " + own.String()
	}
	if at := slices.IndexFunc(line, Refused); at >= 0 {
		return fmt.Sprintf(
			"give %s an owner with a nameExpression, because no Ring may list %s, through which they are owned", own, line[at],
		)
	}
	steps := advice.ForLineage(spec, line)
	if steps == "" {
		return "see kubectl signet explain TYPE/NAME: the Ring has every link, but follows another owner, which is left out"
	}
	// A resource that gains its first owner stops being a root, unless it is told otherwise.
	for i, name := range line[1:] {
		if listed := spec.Resource(name); listed != nil && len(listed.Owners) == 0 &&
			listed.WhenUnowned != v1alpha1.UnownedRoot && !slices.Contains(line[1:i+1], name) {
			steps += "; " + advice.ForUnowned(name)
		}
	}
	return steps
}

// AdviseNamespace says how to bring in a namespace that is out of a Ring's scope.
func AdviseNamespace(rules *stamp.Rules, namespace string) string {
	if slices.Contains(rules.ExcludedNamespaces, namespace) {
		return "use another namespace, because " + namespace + " is never in a Ring's scope"
	}
	return fmt.Sprintf("label the namespace to match %s, or widen namespaceSelector",
		metav1.FormatLabelSelector(rules.Ring.Spec.NamespaceSelector))
}
