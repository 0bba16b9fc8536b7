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
	// longestPause ends a run in which nothing has failed for that long.
	longestPause = time.Minute
)

// run is a run of reconciles of which nearly all have failed. The zero value is none.
type run struct {
	since time.Time
	// canaries are the objects that were picked at random. They are also among all.
	all, canaries outcomes
	// partitions is empty if the member cannot tell.
	partitions v1alpha1.PartitionSet
}

type outcomes struct{ failed, succeeded int }

// add reports whether nearly all have failed.
func (o *outcomes) add(succeeded, failed int) bool {
	o.failed += failed
	o.succeeded += succeeded
	return o.failed > 0 && o.succeeded*failuresPerSuccess <= o.failed
}

func (r *run) add(now time.Time, succeeded, failed int) {
	if r.since.IsZero() {
		r.since = now
	}
	isFailing := r.all.add(succeeded, failed)
	if !isFailing {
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

// EndRun ends the run of failures, because the member has no share.
func (r *Recorder) EndRun() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run = run{}
}

// AddCanary takes the outcome of an object that was picked at random, once that has been added as any other is.
func (r *Recorder) AddCanary(failed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	succeeded := 1
	if failed {
		succeeded = 0
	}
	isFailing := r.run.canaries.add(succeeded, 1-succeeded)
	if !isFailing {
		r.run = run{}
	}
}

// Doubts reports whether the failures so far could be the member's doing, and when a reconcile last succeeded.
func (r *Recorder) Doubts(now time.Time) (failing bool, lastSuccess time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expireRun(now)
	return r.run.partitions.Len() >= leastPartitions, r.lastSuccess
}

// failingSince returns the start of a run that is worth reporting, or zero. The caller holds the lock.
func (r *Recorder) failingSince(now time.Time) time.Time {
	r.expireRun(now)
	isWide := r.run.partitions.Len() >= leastPartitions && r.run.canaries.failed > 0
	if r.run.partitions.IsEmpty() {
		_, failed := r.total(now, recentBuckets)
		isWide = failed >= leastRecentFailures
	}
	if !isWide || now.Sub(r.run.since) < shortestRun {
		return time.Time{}
	}
	return r.run.since
}

func (r *Recorder) expireRun(now time.Time) {
	if now.Sub(r.lastFailure) > longestPause {
		r.run = run{}
	}
}
