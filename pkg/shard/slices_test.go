package shard

import (
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func TestSlices(t *testing.T) {
	for name, c := range map[string]struct {
		each, size           int64
		wantSlices, wantMost int
	}{
		"a small loss goes at once":     {10, 2500, 1, 120},
		"a large one keeps to the size": {100, 2500, 5, 25},
		"a partition is never split":    {5000, 2500, maxSlices, 5},
		"slices grow to end in time":    {1000, 2500, maxSlices, 5},
		"empty partitions do not wait":  {0, 2500, 1, 120},
		"a size of 0 still moves on":    {1, 0, maxSlices, 5},
	} {
		var counts objectCounts
		lingering := v1alpha1.FirstPartitions(120)
		for p := range lingering.All() {
			counts[p] = c.each
		}
		slices, most := 0, 0
		for ; !lingering.IsEmpty(); slices++ {
			slice := nextSlice(lingering, &counts, c.size, int64(maxSlices-slices))
			if slice.IsEmpty() || !slice.Difference(lingering).IsEmpty() {
				t.Fatalf("%s: got the slice %q of %q", name, slice, lingering)
			}
			lingering, most = lingering.Difference(slice), max(most, slice.Len())
		}
		if slices != c.wantSlices || most != c.wantMost {
			t.Errorf("%s: got %d slices of up to %d partitions, want %d of up to %d", name, slices, most, c.wantSlices,
				c.wantMost)
		}
	}
}
