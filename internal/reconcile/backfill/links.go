package backfill

import (
	"k8s.io/apimachinery/pkg/util/sets"
)

// links has the owners that each object claims within its cycle of resources, all as hashes of their IDs. They
// may show a cycle that is none, such as one through a reference to an earlier namesake. That costs only reads.
type links map[uint64][]uint64

// leadBack reports whether an object is among its own owners, at any depth.
func (l links) leadBack(start uint64) bool {
	if len(l[start]) == 0 {
		return false
	}
	reached, seen := []uint64{start}, sets.New[uint64]()
	for i := 0; i < len(reached); i++ {
		for _, owner := range l[reached[i]] {
			if !seen.Has(owner) {
				seen.Insert(owner)
				reached = append(reached, owner)
			}
		}
	}
	return seen.Has(start)
}
