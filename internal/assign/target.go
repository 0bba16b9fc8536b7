// Package assign decides who holds which partition. It does no I/O and reads no clock.
//
// Target is where the partitions should end up. Plan is the next safe step towards that.
package assign

import (
	"cmp"
	"maps"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

type set = v1alpha1.PartitionSet

// Target shares the partitions among the members of current, which maps each to what it holds now.
// Shares differ by at most one, and no other even sharing moves fewer partitions.
func Target(partitions int, current map[string]v1alpha1.PartitionSet) map[string]v1alpha1.PartitionSet {
	return shareEvenly(v1alpha1.FirstPartitions(partitions), current)
}

func shareEvenly(free set, current map[string]set) map[string]set {
	if len(current) == 0 {
		return nil
	}
	partitions := free.Len()
	// The larger shares go to those who hold the most, since each saves a move.
	names := slices.SortedFunc(maps.Keys(current), func(a, b string) int {
		return cmp.Or(current[b].Len()-current[a].Len(), cmp.Compare(a, b))
	})
	share := func(rank int) int {
		if rank < partitions%len(names) {
			return partitions/len(names) + 1
		}
		return partitions / len(names)
	}

	target := make(map[string]set, len(names))
	take := func(name string, from set, n int) {
		taken := lowest(from.Intersection(free), n)
		target[name], free = target[name].Union(taken), free.Difference(taken)
	}
	for rank, name := range names {
		take(name, current[name], share(rank))
	}
	for rank, name := range names {
		take(name, free, share(rank)-target[name].Len())
	}
	return target
}

// topUp takes nothing from any member, and gives each free partition to one that has the fewest.
func topUp(free set, current map[string]set) map[string]set {
	if len(current) == 0 {
		return nil
	}
	names, sizes := slices.Sorted(maps.Keys(current)), make(map[string]int, len(current))
	for name, held := range current {
		sizes[name] = held.Len()
	}
	for range free.Len() {
		sizes[slices.MinFunc(names, func(a, b string) int { return sizes[a] - sizes[b] })]++
	}
	target := make(map[string]set, len(names))
	for _, name := range names {
		taken := lowest(free, sizes[name]-current[name].Len())
		target[name], free = current[name].Union(taken), free.Difference(taken)
	}
	return target
}

// lowest keeps runs together, and so the table short.
func lowest(from set, n int) set {
	var taken set
	for p := range from.All() {
		if n--; n < 0 {
			break
		}
		taken.Insert(p)
	}
	return taken
}
