// Package check finds what is wrong with an installation of Signet and its Rings. It writes nothing.
// It reports a problem only if that lasts: it polls until the problem has passed or the wait is over.
package check

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/lineage"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

const (
	pollInterval = 250 * time.Millisecond
	// rescanInterval is the pause between scans of objects. The server too allows a write or a drain this long.
	rescanInterval = 2 * time.Second
	// newLeaderProbeTime is how long a new leader takes to report an unreachable webhook. Until then, the
	// Reachable condition is the one that the previous leader wrote.
	newLeaderProbeTime = 8 * time.Second
)

// awaitingRenewal is the reason to wait that the first snapshot of a healthy cluster gives.
const awaitingRenewal = "the server has yet to renew its Lease"

// Checker checks a cluster.
type Checker struct {
	Cluster *cluster.Cluster
	// Ring names the Ring to check, or is empty for all.
	Ring string
	// Namespace limits the search for stuck objects, unless it is empty.
	Namespace string
	// Wait is how long a problem may take to pass. It applies to the server and the Rings, then again to objects.
	Wait time.Duration
	// Working receives progress messages.
	Working func(format string, args ...any)
}

// Run fails only if the named Ring does not exist, or ctx ends. Any other error is a finding.
func (c *Checker) Run(ctx context.Context) (Report, error) {
	first, err := takeSnapshot(ctx, c.Cluster, c.Ring)
	if err != nil {
		return Report{}, err
	}
	early := c.scanEarly(ctx, first)
	s, err := c.waitUntilHealthy(ctx, first)
	if err != nil {
		return Report{}, err
	}
	report, wait, patience := s.report(), c.Wait, max(c.Wait, gracePeriod)
	if problems := report.withResult(Problem); len(problems) > 0 {
		early = nil // The problem may have begun since, and have affected objects.
		// The wait has been used up, so the user is spared a second one. Moves keep theirs, unless the check has failed
		// already.
		wait = min(wait, rescanInterval)
		if slices.ContainsFunc(problems, func(f Finding) bool { return !s.isUnfinishedBackfill(f) }) {
			patience = gracePeriod
		}
	}
	for i, found := range c.findStuckObjects(ctx, s.rings, early, wait, patience) {
		findings := report.Rings[i].Findings
		if at := slices.IndexFunc(findings, s.isUnfinishedBackfill); at >= 0 && found.clearsBackfill(patience) {
			findings[at].Result, findings[at].NextStep = Note, ""
		}
		report.Rings[i].Findings = slices.Concat(findings, found.findings(patience))
	}
	report.Healthy = len(report.withResult(Problem))+len(report.withResult(Unknown)) == 0
	return report, ctx.Err()
}

// waitUntilHealthy returns the first snapshot that gives no reason to wait, or the last one within c.Wait.
func (c *Checker) waitUntilHealthy(ctx context.Context, first *snapshot) (s *snapshot, err error) {
	s, began := first, time.Now()
	for waited := time.Duration(0); waited < c.Wait && s.reasonToWait() != ""; {
		c.Working("Waiting up to %s: %s", c.Wait, s.reasonToWait())
		if !sleep.For(ctx, pollInterval-time.Since(s.taken)) {
			return nil, ctx.Err()
		}
		waited = time.Since(began)
		watched := time.Since(first.taken)
		s, err = takeSnapshot(ctx, c.Cluster, c.Ring)
		if err != nil {
			return nil, err
		}
		s.correctLeaderState(first.leader, watched)
	}
	return s, nil
}

// reasonToWait says why a later snapshot could give another report, or returns "" if this one is final.
func (s *snapshot) reasonToWait() string {
	if errors.Is(s.ringsErr, cluster.ErrNoCRD) {
		return ""
	}
	if problems := s.report().withResult(Problem); len(problems) > 0 {
		// The message has to fit on the one line that a terminal redraws.
		return text.Clip(problems[0].Message, 55)
	}
	if s.leader.State == cluster.Live && !s.leaderRenewed {
		return awaitingRenewal
	}
	if s.leader.State == cluster.Live && s.leader.HeldFor < newLeaderProbeTime && len(s.rings) > 0 {
		return "the new leader has yet to probe its webhooks"
	}
	for _, ring := range s.rings {
		if s.awaitsFirstProbe(ring) {
			return "the webhook has yet to be probed"
		}
		if slices.ContainsFunc(ring.Status.Conditions, func(c metav1.Condition) bool {
			return c.Status == metav1.ConditionUnknown && c.Type != v1alpha1.ConditionBalanced
		}) {
			return "the server is retrying a request"
		}
	}
	return ""
}

// findStuckObjects returns the last scan of each Ring. An object does not record how long it has waited, so a Ring with
// delayed objects is scanned again until none is left or the wait is over, and then until each move has a verdict.
func (c *Checker) findStuckObjects(
	ctx context.Context, rings []ringState, early earlyScans, wait, patience time.Duration,
) []*objectScan {
	scans := make([]*objectScan, len(rings))
	for i, ring := range rings {
		scans[i] = early[versionOf(ring)]
		if scans[i] == nil {
			scans[i] = c.scanObjects(ctx, ring, nil)
		}
	}
	deadline := time.Now().Add(wait)
	unsettled := func(s *objectScan) bool {
		return len(s.delayed) > 0 && (time.Now().Before(deadline) || s.moves.undecided(deadline, patience))
	}
	for slices.ContainsFunc(scans, unsettled) {
		c.Working("Waiting: some objects are delayed")
		pause := rescanInterval
		if left := time.Until(deadline); left > 0 {
			pause = min(pause, left)
		}
		if !sleep.For(ctx, pause) {
			break
		}
		for i, previous := range scans {
			if len(previous.delayed) == 0 {
				continue
			}
			// The Ring is read again, because objects that follow a newer spec or table would look stuck.
			if current, err := c.Cluster.RingOrAll(ctx, rings[i].Name); err != nil {
				scans[i] = &objectScan{rules: previous.rules, listErr: err, leftOut: previous.leftOut}
			} else {
				scans[i] = c.scanObjects(ctx, ringState{Ring: &current[0]}, previous)
			}
		}
	}
	return scans
}

func (c *Checker) scanObjects(ctx context.Context, state ringState, previous *objectScan) *objectScan {
	ring, unseen := state.Ring, &hidden{unowned: map[*stamp.Resource]examples{}}
	rules, problems := c.Cluster.Stamper(ring)
	// A CRD may have arrived while the check was waiting.
	if len(problems) > 0 && c.Cluster.Rediscover(ctx) == nil {
		rules, problems = c.Cluster.Stamper(ring)
	}
	s := &objectScan{namespace: c.Namespace, rules: rules.Rules, problems: problems, delayed: sets.New[types.UID]()}
	s.moves = newMoves(ring, time.Now())
	source, leftOut := c.Cluster.Source(c.Namespace), lineage.NewFinder(rules.Rules, c.Cluster.Catalog)
	now := c.Cluster.Now()
	s.listErr = scan.Walk(ctx, rules, source, func(result scan.Result) {
		if previous == nil {
			leftOut.Add(result)
			unseen.add(rules.Rules, result)
		}
		s.add(result, previous, now)
	})
	if previous != nil {
		s.moves.follow(previous.moves)
		s.leftOut = previous.leftOut
	} else if s.listErr == nil && len(problems) == 0 {
		s.leftOut = leftOutWarnings(leftOut.Finish(ctx, source))
		if cluster.HasLaunchers(state.members) {
			s.leftOut = append(s.leftOut, unseen.findings(rules.Rules)...)
		}
	}
	return s
}
