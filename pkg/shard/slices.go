package shard

import (
	"context"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// Nobody works on a partition while its next holder lists it. So a member with a large share hands it over a slice at a
// time, and serves the rest meanwhile.
const (
	// A default slice of 1 KB objects takes about half of shortestInterval to list and cache, so the next holder keeps up.
	defaultSliceSize, shortestInterval = 2500, 200 * time.Millisecond
	// Each list also has the API server go through every object of the Ring, so a large Ring's slices are further apart.
	intervalPerObject, longestInterval = 2 * time.Microsecond, 400 * time.Millisecond
	// Slices grow where more than maxSlices would be needed.
	maxSlices = 25
	// departurePatience is how long a member that is stopping waits for the table. The server may be down.
	departurePatience = time.Second
)

// objectCounts has the number of objects in each partition.
type objectCounts = [v1alpha1.MaxPartitions]int64

func objectsIn(partitions v1alpha1.PartitionSet, counts *objectCounts) (sum int64) {
	for p := range partitions.All() {
		sum += counts[p]
	}
	return sum
}

// nextSlice returns the partitions to let go of now: at least one, and about size objects if enough slices are left.
func nextSlice(lingering v1alpha1.PartitionSet, counts *objectCounts, size, slicesLeft int64) v1alpha1.PartitionSet {
	if slicesLeft <= 1 {
		return lingering
	}
	room := max(size, objectsIn(lingering, counts)/slicesLeft, 1)
	var slice v1alpha1.PartitionSet
	for p := range lingering.All() {
		if room > 0 || counts[p] == 0 {
			slice.Insert(p)
			room -= counts[p]
		}
	}
	return slice
}

// sliceInterval returns the pause between two slices. It estimates the Ring's size from the member's partitions.
func sliceInterval(state inflight.Snapshot, counts *objectCounts) time.Duration {
	inRing := objectsIn(state.Granted, counts) * int64(state.Ring.Spec.Partitions) / int64(state.Granted.Len())
	return min(max(time.Duration(inRing)*intervalPerObject, shortestInterval), longestInterval)
}

// releaseInSlices runs until ctx ends.
func (m *Member) releaseInSlices(ctx context.Context) {
	tracker := m.membership.Tracker
	for slicesLeft := int64(maxSlices); ctx.Err() == nil; {
		state, counts := tracker.Snapshot(), m.cache.Count()
		if !state.Lingering.IsEmpty() {
			// The members that are releasing share one slice, since one newcomer may have to list it all.
			size := m.sliceSize / int64(state.Releasers)
			tracker.LetGo(nextSlice(state.Lingering, &counts, size, slicesLeft))
			slicesLeft--
			sleep.For(ctx, sliceInterval(state, &counts))
			continue
		}
		slicesLeft = maxSlices
		// The next holder runs the same controllers. If each gain has it wait for a cache, slices only add waits.
		tracker.SetLingers(objectsIn(state.Granted, &counts) > m.sliceSize && !m.cache.CatchesUpSlowly())
		select {
		case <-state.Changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// departInSlices hands a large share over before the member stops.
func (m *Member) departInSlices(ctx context.Context) {
	// A program on client-go ends its own informers and recorders with the context, so no sync may begin after that.
	_, hasNoManager := m.Manager.(*unstartedManager)
	tracker := m.membership.Tracker
	if hasNoManager || !tracker.Depart() {
		return
	}
	asking, cancel := context.WithTimeout(ctx, departurePatience)
	defer cancel()
	if _, isTaken := tracker.Await(asking, func(s inflight.Snapshot) bool { return s.Granted == s.Lingering }); !isTaken {
		return
	}
	releasing, cancel := context.WithTimeout(ctx, maxSlices*longestInterval)
	defer cancel()
	tracker.Await(releasing, func(s inflight.Snapshot) bool { return s.Granted.IsEmpty() })
}
