// Package check finds what is wrong with an installation of Signet and its Rings. It writes nothing.
//
// A problem is reported only if it lasts: the check looks again until it has passed or the wait is over.
package check

import (
	"context"
	"time"

	"github.com/signet-k8s/signet/internal/plugin/cluster"
)

const pollInterval = 250 * time.Millisecond

// Checker checks a cluster.
type Checker struct {
	Cluster *cluster.Cluster
	// Ring is the one to check; empty for all.
	Ring string
	// Namespace limits the search for stuck objects; empty for all.
	Namespace string
	// Wait is how long a problem gets to pass: once for the server and the Rings, and once for objects.
	Wait time.Duration
	// Working is told what the check is doing or waiting for.
	Working func(format string, args ...any)
}

// Run fails only if the named Ring does not exist, or ctx ends. Any other error is a finding.
func (c *Checker) Run(ctx context.Context) (Report, error) {
	seen, err := c.settle(ctx)
	if err != nil {
		return Report{}, err
	}
	report, wait := seen.judge(), c.Wait
	if len(report.with(Problem)) > 0 {
		// The check has failed already, and whoever ran it has waited once.
		wait = min(wait, objectInterval)
	}
	for i, search := range c.searchObjects(ctx, seen.rings, wait) {
		report.Rings[i].Findings = append(report.Rings[i].Findings, search.judge()...)
	}
	report.Healthy = len(report.with(Problem))+len(report.with(Unknown)) == 0
	return report, ctx.Err()
}

// settle returns the first snapshot that leaves nothing to wait for, or else the last.
func (c *Checker) settle(ctx context.Context) (*snapshot, error) {
	seen, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	first, began := seen.leader, time.Now()
	for watched := time.Duration(0); watched < c.Wait; {
		awaited := seen.awaited()
		if awaited == "" {
			break
		}
		c.Working("Waiting up to %s: %s", c.Wait, awaited)
		if !pause(ctx, pollInterval) {
			return nil, ctx.Err()
		}
		watched = time.Since(began)
		if seen, err = c.read(ctx); err != nil {
			return nil, err
		}
		seen.compareLeader(first, watched)
	}
	return seen, nil
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
