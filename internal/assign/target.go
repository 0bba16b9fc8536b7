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
	if len(current) == 0 {
		return nil
	}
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
	free := v1alpha1.FirstPartitions(partitions)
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
