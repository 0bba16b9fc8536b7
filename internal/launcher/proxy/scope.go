package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

type set = v1alpha1.PartitionSet

// Scope is what a Session needs of a Ring. A child must be restarted when it changes.
type Scope struct {
	ring string
	// resources has dependents before their owners.
	resources []resource
}

type resource struct {
	name   schema.GroupResource
	owners []schema.GroupResource
	// shared is whether every child sees the objects that have no partition. Nobody knows which kinds a child
	// reconciles, so that takes whenUnowned: Share.
	shared bool
	// depth counts the levels of owners above it.
	depth int
}

// ScopeOf reads a Ring.
func ScopeOf(ring *v1alpha1.Ring) Scope {
	s := Scope{ring: ring.Name}
	depths := map[schema.GroupResource]int{}
	for _, listed := range ring.Spec.Resources {
		res := resource{name: listed.GroupResource(), shared: listed.WhenUnowned == v1alpha1.UnownedShare}
		for _, owner := range listed.Owners {
			res.owners = append(res.owners, owner.GroupResource())
		}
		s.resources = append(s.resources, res)
	}
	// The number of rounds limits a cycle of resources.
	for range s.resources {
		for _, res := range s.resources {
			for _, owner := range res.owners {
				depths[res.name] = max(depths[res.name], depths[owner]+1)
			}
		}
	}
	for i, res := range s.resources {
		s.resources[i].depth = depths[res.name]
	}
	slices.SortStableFunc(s.resources, func(a, b resource) int { return cmp.Compare(b.depth, a.depth) })
	return s
}

// levels groups the resources by depth, owners first.
func (s Scope) levels() (levels [][]resource) {
	for _, res := range slices.Backward(s.resources) {
		if len(levels) == 0 || levels[len(levels)-1][0].depth != res.depth {
			levels = append(levels, nil)
		}
		levels[len(levels)-1] = append(levels[len(levels)-1], res)
	}
	return levels
}

// Equal reports whether a child of one Scope can go on under the other.
func (s Scope) Equal(other Scope) bool {
	return slices.EqualFunc(s.resources, other.resources, func(a, b resource) bool {
		return a.name == b.name && a.shared == b.shared && slices.Equal(a.owners, b.owners)
	})
}

func (s Scope) find(name schema.GroupResource) (resource, bool) {
	at := slices.IndexFunc(s.resources, func(res resource) bool { return res.name == name })
	if at < 0 {
		return resource{}, false
	}
	return s.resources[at], true
}

// Selector matches the objects of some partitions, which must not be none.
func Selector(ring string, partitions v1alpha1.PartitionSet) string {
	return term(ring, "in", partitions)
}

// selectorOf matches the objects of a resource that a child with a share may see.
func (s Scope) selectorOf(res resource, share set) string {
	if !res.shared {
		return Selector(s.ring, share)
	}
	// This also matches an object without the label. It has every number, because a key can be pinned at any time.
	others := v1alpha1.FirstPartitions(v1alpha1.MaxPartitions).Difference(share)
	if others.IsEmpty() {
		return ""
	}
	return term(s.ring, "notin", others)
}

func term(ring, operator string, partitions set) string {
	var values []string
	for p := range partitions.All() {
		values = append(values, strconv.Itoa(p))
	}
	return fmt.Sprintf("%s %s (%s)", v1alpha1.PartitionLabel(ring), operator, strings.Join(values, ","))
}

// and joins label selectors, some of which may be empty.
func and(selectors ...string) string {
	return strings.Join(slices.DeleteFunc(selectors, func(s string) bool { return strings.TrimSpace(s) == "" }), ",")
}
