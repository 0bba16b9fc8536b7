package suggest

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The CRD allows no more than these.
const (
	maxResources = 64
	maxOwners    = 16
)

// Draft is a Ring, and the counts behind it.
type Draft struct {
	// Warnings say what the draft may lack.
	Warnings []string

	name, membersNamespace string
	// namespace is the one that was read, or empty for all.
	namespace string
	// incomplete is whether some resource could not be listed.
	incomplete bool
	// entries has the root first, and the others as they were reached.
	entries []*entry
}

// entry is one resource of the Ring.
type entry struct {
	name    schema.GroupResource
	objects int
	// owners counts the references to owners of each resource.
	owners map[schema.GroupResource]int
}

func newDraft(root schema.GroupResource, o Options) *Draft {
	return &Draft{
		name: cmp.Or(o.Name, root.Resource), membersNamespace: o.MembersNamespace, namespace: o.Namespace,
		entries: []*entry{{name: root, owners: map[schema.GroupResource]int{}}},
	}
}

func (d *Draft) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(d.Warnings, warning)
	}
}

func (d *Draft) where() string {
	if d.namespace != "" {
		return "in namespace " + d.namespace
	}
	return "in the namespaces that a Ring can cover"
}

// follow goes down from the roots, a level at a time. It takes each object once, so a cycle of objects ends it.
func (d *Draft) follow(s *survey) {
	reached := sets.New[types.UID]()
	for _, root := range s.roots {
		reached.Insert(root.uid)
	}
	d.entries[0].objects = len(s.roots)
	for queue := slices.Clone(s.roots); len(queue) > 0; queue = queue[1:] {
		owner := queue[0]
		for _, obj := range s.dependents[owner.uid] {
			if owner.resource.Namespaced && !obj.resource.Namespaced {
				continue // Kubernetes ignores such a reference.
			}
			e := d.link(obj.name(), owner.name())
			if e == nil || reached.Has(obj.uid) {
				continue
			}
			e.objects++
			reached.Insert(obj.uid)
			queue = append(queue, obj)
		}
	}
}

// link counts a reference, and returns the dependent's entry. It returns nil if a Ring has no room for the link.
func (d *Draft) link(name, owner schema.GroupResource) *entry {
	at := slices.IndexFunc(d.entries, func(e *entry) bool { return e.name == name })
	if at < 0 && len(d.entries) == maxResources {
		d.warnf("The draft leaves out %s, because a Ring has at most %d resources.", name, maxResources)
		return nil
	}
	if at < 0 {
		at = len(d.entries)
		d.entries = append(d.entries, &entry{name: name, owners: map[schema.GroupResource]int{}})
	}
	e := d.entries[at]
	if e.owners[owner] == 0 && len(e.owners) == maxOwners {
		d.warnf("The draft leaves %s out of the owners of %s, because a resource has at most %d.", owner, name, maxOwners)
		return nil
	}
	e.owners[owner]++
	return e
}
