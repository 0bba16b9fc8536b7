package shard

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member"
	"github.com/signet-k8s/signet/internal/member/inflight"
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

func TestHowLongADepartureLasts(t *testing.T) {
	table := func(own v1alpha1.MemberStatus) *v1alpha1.Ring {
		own.LeaseUID = "own"
		return &v1alpha1.Ring{
			ObjectMeta: metav1.ObjectMeta{UID: "ring"},
			Status:     v1alpha1.RingStatus{Epoch: 1, Members: []v1alpha1.MemberStatus{own, {LeaseUID: "heir"}}},
		}
	}
	const never = time.Hour
	for name, c := range map[string]struct{ taken, letGo, want time.Duration }{
		"until the last slice":    {time.Second / 2, 3 * time.Second, 3 * time.Second},
		"with no server":          {never, never, departurePatience},
		"if the slices never end": {0, never, maxSlices * longestInterval},
	} {
		synctest.Test(t, func(t *testing.T) {
			tracker, began := inflight.NewTracker(time.Second), time.Now()
			tracker.SetRing(table(v1alpha1.MemberStatus{Partitions: "0-1"}))
			tracker.SetLease("ring", "own", "own", time.Minute, began)
			tracker.Activate(tracker.Snapshot())
			tracker.SetLingers(true)
			defer time.AfterFunc(c.taken, func() { tracker.SetRing(table(v1alpha1.MemberStatus{Releasing: "0-1"})) }).Stop()
			defer time.AfterFunc(c.letGo, func() { tracker.LetGo(v1alpha1.FirstPartitions(2)) }).Stop()
			(&Member{membership: &member.Member{Tracker: tracker}}).departInSlices(t.Context())
			if got := time.Since(began); got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
		})
	}
}
