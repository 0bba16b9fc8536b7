package v1alpha1

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"
)

// MaxPartitions is the most partitions that a Ring can have.
const MaxPartitions = 1024

// PartitionOf returns the partition of a key in a Ring with that many partitions. Stored objects
// depend on this function, so it never changes.
func PartitionOf(key string, partitions int) int {
	sum := sha256.Sum256([]byte(key))
	return int(binary.BigEndian.Uint64(sum[:8]) % uint64(partitions))
}

// ParsePartition reads the value of a partition label. It accepts only the spelling that a label
// selector would match: no sign and no leading zero.
func ParsePartition(s string) (partition int, ok bool) {
	p, err := strconv.Atoi(s)
	if err != nil || p < 0 || p >= MaxPartitions || strconv.Itoa(p) != s {
		return 0, false
	}
	return p, true
}

// PartitionSet is a set of partitions. The zero value is empty, and sets compare with ==.
//
// +kubebuilder:object:generate=false
type PartitionSet struct {
	words [MaxPartitions / 64]uint64
}

// FirstPartitions returns the set of the partitions below n.
func FirstPartitions(n int) PartitionSet {
	var s PartitionSet
	for p := range min(n, MaxPartitions) {
		s.Insert(p)
	}
	return s
}

// ParsePartitionSet reads numbers and inclusive ranges between commas, such as "0-119,300". They
// may come in any order. The empty string is the empty set.
func ParsePartitionSet(text string) (PartitionSet, error) {
	var s PartitionSet
	if text == "" {
		return s, nil
	}
	if strings.Count(text, ",") >= MaxPartitions {
		return s, fmt.Errorf("a partition set has at most %d items", MaxPartitions)
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		first, firstOK := ParsePartition(from)
		last, lastOK := ParsePartition(to)
		if !firstOK || !lastOK || first > last {
			return PartitionSet{}, fmt.Errorf("%.20q is not a partition or a rising range within 0-%d", item, MaxPartitions-1)
		}
		for p := first; p <= last; p++ {
			s.Insert(p)
		}
	}
	return s, nil
}

// String returns the shortest form that ParsePartitionSet reads, in rising order.
func (s PartitionSet) String() string {
	var text []byte
	for p := range s.All() {
		startsRun, endsRun := !s.Has(p-1), !s.Has(p+1)
		switch {
		case startsRun && len(text) > 0:
			text = append(text, ',')
		case !startsRun && endsRun:
			text = append(text, '-')
		}
		if startsRun || endsRun {
			text = strconv.AppendInt(text, int64(p), 10)
		}
	}
	return string(text)
}

// Insert adds p, which must be at least 0 and below MaxPartitions.
func (s *PartitionSet) Insert(p int) { s.words[p/64] |= 1 << (p % 64) }

// Has reports whether p is in the set.
func (s PartitionSet) Has(p int) bool {
	return p >= 0 && p < MaxPartitions && s.words[p/64]&(1<<(p%64)) != 0
}

// Len returns the number of partitions in the set.
func (s PartitionSet) Len() int {
	n := 0
	for _, w := range s.words {
		n += bits.OnesCount64(w)
	}
	return n
}

// IsEmpty reports whether the set has no partition.
func (s PartitionSet) IsEmpty() bool { return s == PartitionSet{} }

// All yields the partitions in rising order.
func (s PartitionSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, w := range s.words {
			for ; w != 0; w &= w - 1 {
				if !yield(i*64 + bits.TrailingZeros64(w)) {
					return
				}
			}
		}
	}
}

// Union returns the partitions in either set.
func (s PartitionSet) Union(other PartitionSet) PartitionSet {
	for i, w := range other.words {
		s.words[i] |= w
	}
	return s
}

// Difference returns the partitions in s that are not in other.
func (s PartitionSet) Difference(other PartitionSet) PartitionSet {
	for i, w := range other.words {
		s.words[i] &^= w
	}
	return s
}

// Intersection returns the partitions in both sets.
func (s PartitionSet) Intersection(other PartitionSet) PartitionSet {
	return s.Difference(s.Difference(other))
}
