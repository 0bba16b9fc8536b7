package tenure

import (
	"cmp"
	"slices"
	"time"
)

const (
	// problemAfter is how long requests must keep failing before that is a problem.
	problemAfter = 5 * time.Second
	// A problem stays until nothing has failed for a hold. The hold doubles for one that is back within
	// relapseWindow, so that a fault which comes and goes does not keep moving partitions.
	shortestHold  = 2 * time.Second
	longestHold   = time.Minute
	relapseWindow = 2 * time.Minute
)

// Failure is an unbroken run of failed requests of one sort.
type Failure struct {
	// Sentence says what fails, and why.
	Sentence string
	// WithObjects is whether any holder of the same partitions would fail too.
	WithObjects bool
	// First is when the first of them began, and Last when the latest failed.
	First, Last time.Time
}

// Problem decides what a member's Lease says about its failures. It outlives a Tenure, so that a
// member which joins again does not pass for healthy. It is not safe for concurrent use.
type Problem struct {
	sentence    string
	withObjects bool
	// written is whether the sentence has reached the Lease.
	written                      bool
	hold                         time.Duration
	lastOn, lastFailing, lastOff time.Time
}

// WithObjects reports whether the problem is one that any holder of the same partitions would have.
func (p *Problem) WithObjects() bool { return p.sentence != "" && p.withObjects }

// LeaseWritten takes the time at which the last successful write of the Lease was sent.
func (p *Problem) LeaseWritten(sent time.Time) { p.written = sent.After(p.lastOn) }

// Update takes the failures that have not ended, and returns the sentence for the Lease, if any.
// Failures count only since the member last failed to write its Lease: an outage of the whole API
// server is no reason to prefer another member.
func (p *Problem) Update(now time.Time, failures []Failure, leaseFailed time.Time) string {
	lasting := slices.DeleteFunc(slices.Clone(failures), func(f Failure) bool {
		return f.Last.Sub(f.First) < problemAfter || f.Last.Sub(leaseFailed) < problemAfter
	})
	if len(failures) > 0 {
		p.lastFailing = now
	}
	switch {
	case slices.ContainsFunc(lasting, func(f Failure) bool { return f.Sentence == p.sentence }):
		// Each change of the sentence would cost a write of the Ring.
	case len(lasting) > 0:
		if p.sentence == "" {
			if now.Sub(p.lastOff) > relapseWindow {
				p.hold = 0
			}
			p.hold = min(max(2*p.hold, shortestHold), longestHold)
			p.lastOn, p.written = now, false
		}
		first := slices.MinFunc(lasting, func(a, b Failure) int { return cmp.Compare(a.Sentence, b.Sentence) })
		p.sentence, p.withObjects = first.Sentence, first.WithObjects
	case !p.written && leaseFailed.After(p.lastOn):
		// With a long Lease, the attempt to report a problem can be the first sign that it is an outage.
		p.sentence = ""
	case p.sentence != "" && now.Sub(p.lastFailing) >= p.hold:
		p.sentence, p.lastOff = "", now
	}
	return p.sentence
}
