package stamp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// orderByOwners sets each resource's Cycle, and sorts owners before those of their dependents that are not in it.
func orderByOwners(resources []*Resource) {
	below := map[*Resource][]*Resource{}
	for _, res := range resources {
		below[res] = res.Descendants()
	}
	// Counting itself, an owner reaches more resources than a dependent does, unless both are in one cycle.
	reach := func(res *Resource) int {
		if slices.Contains(below[res], res) {
			return len(below[res])
		}
		return len(below[res]) + 1
	}
	slices.SortStableFunc(resources, func(a, b *Resource) int { return reach(b) - reach(a) })
	for _, res := range resources {
		for _, other := range resources {
			if slices.Contains(below[res], other) && slices.Contains(below[other], res) {
				res.Cycle = append(res.Cycle, other)
			}
		}
	}
}

// CycleClaims returns those of an object's claims that are to its own cycle of resources.
func (r *Rules) CycleClaims(obj *Object) []Claim {
	if len(obj.Resource.Cycle) == 0 {
		return nil
	}
	return slices.DeleteFunc(r.Claims(obj), func(claim Claim) bool {
		return !slices.Contains(obj.Resource.Cycle, claim.Resource)
	})
}

// Rootless returns the resources in cycles that no root can lead into.
func (r *Rules) Rootless() []*Resource {
	rooted := sets.New[*Resource]()
	for _, res := range r.Resources {
		if res.CanBeRoot {
			rooted.Insert(res)
			rooted.Insert(res.Descendants()...)
		}
	}
	return slices.DeleteFunc(slices.Clone(r.Resources), func(res *Resource) bool {
		return len(res.Cycle) == 0 || rooted.Has(res)
	})
}

// CutOf returns the object at which a cycle of objects is cut. It is the same wherever the cycle is entered. Otherwise
// each of the objects would wait for another to move first.
func CutOf(cycle []ID) ID {
	return slices.MinFunc(cycle, func(a, b ID) int {
		return cmp.Or(strings.Compare(a.Resource.Group, b.Resource.Group), strings.Compare(a.Resource.Kind, b.Resource.Kind),
			strings.Compare(a.Name, b.Name))
	})
}

// asCut returns the goal of the object at which a cycle is cut: that of a root with the default key.
func (r Stamper) asCut(obj *Object, partial Goal) Goal {
	goal := Goal{
		InScope: true, Placed: true, Key: defaultKey(obj.ID()), CutAt: obj.ID(), CutFrom: partial.Claim,
		Diagnostics: partial.Diagnostics, claims: partial.claims,
	}
	goal.Place = r.placeOfKey(goal.Key)
	goal.Warnings = append(goal.Warnings,
		fmt.Sprintf("its owners form a cycle that leads back to it, so it does not follow %s and has its own default key",
			goal.CutFrom))
	return goal
}
