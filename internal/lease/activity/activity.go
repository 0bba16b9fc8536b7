// Package activity is what a member says about its reconciles, on its Lease and in its termination log. It does
// no I/O.
package activity

import (
	"encoding/json"
	"sync"
	"time"
)

const (
	// The counts cover the last minute, to within one bucket.
	buckets, bucketLength = 12, 5 * time.Second
	// shortestShown keeps a reconcile out of the Report while it is as short as most are.
	shortestShown = time.Second
	maxBytes      = 1024
)

// Report has times by the member's clock. They are not ages, so that the Report of an idle member stays the same.
type Report struct {
	// Finished counts the reconciles that ended in the last minute, and Failed those of them that returned an error.
	Finished    int       `json:"finished"`
	Failed      int       `json:"failed"`
	Queued      int       `json:"queued"`
	QueueUnseen bool      `json:"queueUnseen,omitempty"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Oldest      Running   `json:"oldest,omitzero"`
	// FailingSince and LastFailure are set only while nearly all reconciles fail, and not just those of a few objects.
	FailingSince time.Time `json:"failingSince,omitzero"`
	LastFailure  time.Time `json:"lastFailure,omitzero"`
}

// Running is a reconcile that has not ended. Object is empty if the member cannot tell.
type Running struct {
	Object string    `json:"object,omitempty"`
	Since  time.Time `json:"since"`
}

// Parse returns nil for text that is no Report.
func Parse(text string) *Report {
	var r Report
	if len(text) > maxBytes || json.Unmarshal([]byte(text), &r) != nil || min(r.Failed, r.Queued) < 0 ||
		r.Failed > r.Finished {
		return nil
	}
	return &r
}

// IsFailing reports whether nearly all reconciles fail. r may be nil.
func (r *Report) IsFailing() bool { return r != nil && !r.FailingSince.IsZero() }

// Recorder counts a member's reconciles. The zero value is ready, and is safe for concurrent use.
type Recorder struct {
	mu                       sync.Mutex
	counts                   [buckets]count
	lastSuccess, lastFailure time.Time
	run                      run
}

type count struct {
	bucket           int64
	finished, failed int
}

func bucketOf(t time.Time) int64 { return t.Unix() / int64(bucketLength/time.Second) }

// Add takes reconciles that have just ended.
func (r *Recorder) Add(now time.Time, finished, failed int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &r.counts[bucketOf(now)%buckets]
	if c.bucket != bucketOf(now) {
		*c = count{bucket: bucketOf(now)}
	}
	c.finished += finished
	c.failed += failed
	if finished > failed {
		r.lastSuccess = now
	}
	r.expireRun(now)
	if failed > 0 {
		r.lastFailure = now
	}
	r.run.add(now, finished-failed, failed)
}

// total adds up the latest buckets. The caller holds the lock.
func (r *Recorder) total(now time.Time, latest int64) (finished, failed int) {
	for _, c := range r.counts {
		if bucketOf(now)-c.bucket < latest {
			finished += c.finished
			failed += c.failed
		}
	}
	return finished, failed
}

func inSeconds(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// Unseen stands for the length of a queue that the member cannot see.
const Unseen = -1

// Encode returns the Report for the Lease. oldest may be zero.
func (r *Recorder) Encode(now time.Time, queued int, oldest Running) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := Report{Queued: max(queued, 0), QueueUnseen: queued == Unseen, LastSuccess: inSeconds(r.lastSuccess)}
	report.Finished, report.Failed = r.total(now, buckets)
	if since := r.failingSince(now); !since.IsZero() {
		report.FailingSince, report.LastFailure = inSeconds(since), inSeconds(r.lastFailure)
	}
	if !oldest.Since.IsZero() && now.Sub(oldest.Since) >= shortestShown {
		report.Oldest = Running{oldest.Object, inSeconds(oldest.Since)}
	}
	text, _ := json.Marshal(report) // It has only numbers, times and a string.
	return string(text)
}
