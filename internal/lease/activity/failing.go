package activity

import (
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const (
	// A run of failures lasts while there are this many for each success.
	failuresPerSuccess = 9
	// It may be the member's doing once it has reached this many partitions.
	leastPartitions = 3
	// A member that cannot tell partitions apart needs this many failures in the last recentBuckets. The retries of a
	// few bad objects have become rarer than that before the server acts.
	leastRecentFailures, recentBuckets = 10, 6
	// shortestRun leaves the member time to try other objects before it reports the run.
	shortestRun = 5 * time.Second
)

// run is a run of reconciles of which nearly all have failed. The zero value is none.
type run struct {
	since             time.Time
	failed, succeeded int
	// partitions is empty if the member cannot tell.
	partitions v1alpha1.PartitionSet
}

func (r *run) add(now time.Time, succeeded, failed int) {
	if r.since.IsZero() {
		r.since = now
	}
	r.failed += failed
	r.succeeded += succeeded
	if r.failed == 0 || r.succeeded*failuresPerSuccess > r.failed {
		*r = run{}
	}
}

// AddIn takes one reconcile that has just ended, in a partition.
func (r *Recorder) AddIn(now time.Time, partition int, failed bool) {
	if !failed {
		r.Add(now, 1, 0)
		return
	}
	r.Add(now, 1, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run.partitions.Insert(partition)
}

// EndRun ends the run of failures, because it has been shown to be the objects' doing, or the member has no share.
func (r *Recorder) EndRun() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run = run{}
}

// Doubts reports whether the failures so far could be the member's doing, and when a reconcile last succeeded.
func (r *Recorder) Doubts() (failing bool, lastSuccess time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.run.partitions.Len() >= leastPartitions, r.lastSuccess
}

// failingSince returns the start of a run that is worth reporting, or zero. The caller holds the lock.
func (r *Recorder) failingSince(now time.Time) time.Time {
	isWide := r.run.partitions.Len() >= leastPartitions
	if r.run.partitions.IsEmpty() {
		_, failed := r.total(now, recentBuckets)
		isWide = failed >= leastRecentFailures
	}
	if !isWide || now.Sub(r.run.since) < shortestRun {
		return time.Time{}
	}
	return r.run.since
}
