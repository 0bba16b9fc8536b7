package check

import (
	"context"
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/scan"
)

// objectInterval is the pause between passes. The server also takes a write or a drain of up to this long to be normal.
const objectInterval = 2 * time.Second

// searchObjects returns a tally for each Ring. An object does not record since when it has waited, so a
// Ring with delayed objects is passed over again, until none is left or the wait is over.
func (c *Checker) searchObjects(ctx context.Context, rings []ringState, wait time.Duration) []*tally {
	tallies := make([]*tally, len(rings))
	for i, ring := range rings {
		tallies[i] = c.pass(ctx, ring.Ring, nil)
	}
	hasDelayed := func(t *tally) bool { return len(t.delayed) > 0 }
	for deadline := time.Now().Add(wait); slices.ContainsFunc(tallies, hasDelayed) && time.Now().Before(deadline); {
		c.Working("Waiting up to %s: some objects are delayed", wait)
		if !pause(ctx, min(objectInterval, time.Until(deadline))) {
			break
		}
		for i, before := range tallies {
			if !hasDelayed(before) {
				continue
			}
			// By an old spec or table, objects that have rightly moved on would look stuck.
			current, err := c.Cluster.RingOrAll(ctx, rings[i].Name)
			if err != nil {
				tallies[i] = &tally{rules: before.rules, listErr: err}
				continue
			}
			tallies[i] = c.pass(ctx, &current[0], before)
		}
	}
	return tallies
}

func (c *Checker) pass(ctx context.Context, ring *v1alpha1.Ring, before *tally) *tally {
	rules, problems := c.Cluster.Stamper(ring)
	// A CRD may have arrived while the check was waiting.
	if len(problems) > 0 && c.Cluster.Rediscover(ctx) == nil {
		rules, problems = c.Cluster.Stamper(ring)
	}
	t := newTally(rules.Rules, c.Namespace)
	if len(problems) > 0 {
		t.rulesErr = problems[0]
	}
	now, read := c.Cluster.Now(), 0
	t.listErr = scan.Walk(ctx, rules, c.Cluster.Source(c.Namespace), func(f scan.Result) {
		read++
		c.Working("Read %d objects of Ring %s", read, ring.Name)
		t.add(f, before, now)
	})
	return t
}
