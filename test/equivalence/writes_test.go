package equivalence_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

// quiet is how long no write may come. A loop with back-off passes that once it has slowed down, and
// is caught by its count.
const quiet = 2 * time.Second

// rest waits until the writes have died down, and then compares again: a wrong write or deletion may
// come after the namespaces first looked alike.
func (c *comparison) rest() {
	c.t.Helper()
	c.awaitAlike("resting", state.unreported)
	last, since, recent := map[namespace]writes{}, time.Now(), ""
	err := testbed.Wait(c.t.Context(), func() error {
		for _, n := range c.namespaces {
			if now := c.writes(n); !maps.Equal(now, last[n]) {
				last[n], since, recent = now, time.Now(), fmt.Sprintf("%s:\n%s", n, now.busiest())
			}
		}
		if time.Since(since) < quiet {
			return fmt.Errorf("the writes go on %s", recent)
		}
		return nil
	})
	if err != nil {
		c.t.Error(err)
	}
	c.awaitAlike("resting")
	c.expectUncontested()
}

// expectFewWrites bounds all the writes of a test by those with no Ring. The counts vary with
// conflicts and retries, so the bounds are wide; a fight exceeds them many times over.
func (c *comparison) expectFewWrites() {
	c.t.Helper()
	_, plain := c.writes(c.namespaces[0]).total()
	for _, n := range c.namespaces[1:] {
		all := c.writes(n)
		server, others := all.total()
		c.t.Logf("%s Signet sent %d writes and others %d; with no Ring they sent %d", n, server, others, plain)
		if limit := 2*plain + 20; server > limit || others > limit {
			c.t.Errorf("%s, want at most %d writes from each. The most frequent:\n%s", n, limit, all.busiest())
		}
	}
}

// expectUncontested catches a fight that Signet has given up, which leaves no other trace.
func (c *comparison) expectUncontested() {
	c.t.Helper()
	for _, n := range c.namespaces[1:] {
		if err := findFights(c.t, n); err != nil {
			c.t.Errorf("%s: %v", n, err)
		}
	}
}

func (c *comparison) writes(n namespace) writes {
	c.t.Helper()
	w, err := audit.writes(n.name)
	testbed.Must(c.t, err)
	return w
}

func (w writes) busiest() string {
	requests := slices.SortedFunc(maps.Keys(w), func(a, b write) int { return w[b] - w[a] })
	var text strings.Builder
	for _, r := range requests[:min(len(requests), 6)] {
		fmt.Fprintf(&text, "%5d %s %s by %s\n", w[r], r.verb, r.object, r.user)
	}
	return text.String()
}
