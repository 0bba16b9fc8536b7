package member

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	// recheckInterval spaces the requests that only find out whether a failure has ended. A member that
	// has lost its partitions makes no others, and would get the partitions back only to fail again.
	recheckInterval = 2 * time.Second
	// problemAfter is how long requests must keep failing before that is a problem.
	problemAfter = 5 * time.Second
	// A problem is reported until nothing has failed for a cool-down. The cool-down doubles if a problem
	// returns within flapWindow, so that a fault which comes and goes does not keep moving partitions.
	minCoolDown = 2 * time.Second
	maxCoolDown = time.Minute
	flapWindow  = 2 * time.Minute
)

// FailureSource is something whose requests can keep failing, such as a request.Recorder.
type FailureSource interface {
	Failures() []request.Failure
	// Recheck repeats the requests that failed, to find out whether they still do.
	Recheck(context.Context)
}

// AddFailureSource counts a source's failures towards the member's problem until ctx ends. The source must be a
// pointer.
func (m *Member) AddFailureSource(ctx context.Context, source FailureSource) {
	m.sources.Store(source, nil)
	context.AfterFunc(ctx, func() { m.sources.Delete(source) })
}

func (m *Member) recheckFailures(ctx context.Context) {
	for sleep.For(ctx, recheckInterval) {
		for source := range m.sources.Range {
			source.(FailureSource).Recheck(ctx)
		}
	}
}

// reportProblems polls the sources of failures, and gives the tracker the problem to put on the Lease.
func (m *Member) reportProblems(ctx context.Context) {
	var detector problemDetector
	for sleep.For(ctx, time.Second/2) {
		leaseFailed := ptr.Deref(m.leaseFailed.Load(), time.Time{})
		leaseWritten := ptr.Deref(m.leaseWritten.Load(), time.Time{})
		var failures []request.Failure
		for source := range m.sources.Range {
			failures = append(failures, source.(FailureSource).Failures()...)
		}
		reported := detector.problem
		detector.update(time.Now(), failures, leaseFailed, leaseWritten)
		if detector.problem == reported {
			continue
		}
		m.Tracker.SetProblem(detector.problem)
		if sentence := detector.problem.Sentence; sentence == "" {
			m.opts.Log.Info("Can serve again")
		} else {
			m.opts.Log.Error(nil, "Cannot serve; reporting it on the Lease", "problem", sentence)
		}
	}
}

// problemDetector decides which failure, if any, is the member's problem. It outlives each Lease, so
// that a member does not look healthy just because it has joined again.
type problemDetector struct {
	problem                      request.Problem
	coolDown                     time.Duration
	raised, lastFailing, cleared time.Time
}

// update takes the current failures. They count only from when a write of the Lease last failed,
// because an outage of the whole API server is no reason to prefer another member.
func (d *problemDetector) update(now time.Time, failures []request.Failure, leaseFailed, leaseWritten time.Time) {
	lasting := slices.DeleteFunc(slices.Clone(failures), func(f request.Failure) bool {
		return f.Last.Sub(f.First) < problemAfter || f.Last.Sub(leaseFailed) < problemAfter
	})
	if len(failures) > 0 {
		d.lastFailing = now
	}
	switch {
	case slices.ContainsFunc(lasting, func(f request.Failure) bool { return f.Sentence == d.problem.Sentence }):
		// The sentence stays while it is true, because each change of it costs a write of the Ring.
	case len(lasting) > 0:
		if d.problem.Sentence == "" {
			if now.Sub(d.cleared) > flapWindow {
				d.coolDown = 0
			}
			d.coolDown, d.raised = min(max(2*d.coolDown, minCoolDown), maxCoolDown), now
		}
		d.problem = slices.MinFunc(lasting, func(a, b request.Failure) int {
			return cmp.Compare(a.Sentence, b.Sentence)
		}).Problem
	case !leaseWritten.After(d.raised) && leaseFailed.After(d.raised):
		// Writing the problem to the Lease failed too, so this is an outage. With a long Lease, no earlier
		// renewal may have shown that.
		d.problem = request.Problem{}
	case d.problem.Sentence != "" && now.Sub(d.lastFailing) >= d.coolDown:
		d.problem, d.cleared = request.Problem{}, now
	}
}
