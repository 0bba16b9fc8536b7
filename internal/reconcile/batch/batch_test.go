package batch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// run adds n items, a gap apart. It returns the number of batches, and the longest that an item waited.
func run(t *testing.T, n int, gap, listing time.Duration) (batches int, longest time.Duration) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	queue, handled := NewQueue[string, int, time.Time](), 0
	go queue.Run(ctx, 2, func(_ string, items map[int]time.Time) time.Duration {
		batches++
		for _, added := range items {
			handled++
			longest = max(longest, time.Since(added))
		}
		time.Sleep(listing)
		return listing
	})
	for i := range n {
		queue.Add("namespace", i, time.Now())
		time.Sleep(gap)
	}
	if queue.Flush(ctx); handled != n || queue.Len() != 0 {
		t.Errorf("%d of %d items were handled, and %d are left", handled, n, queue.Len())
	}
	return batches, longest
}

func TestBatches(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		n                     int
		gap, listing, longest time.Duration
		most                  int
	}{
		"one family's passes do not wait": {n: burst, gap: 5 * ms, listing: ms, most: burst},
		"nor do rare items":               {n: 20, gap: 2 * idle, listing: ms, most: 20},
		"a trickle waits a moment":        {n: 20, gap: 100 * ms, listing: ms, most: 20, longest: quiet},
		"a stream shares its lists":       {n: 400, gap: 5 * ms, listing: ms, most: burst + 3, longest: shortestLimit},
		"a slow list is made less often":  {n: 4000, gap: 5 * ms, listing: 500 * ms, most: burst + 4, longest: 5 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			if batches, longest := run(t, c.n, c.gap, c.listing); batches > c.most || longest > c.longest {
				t.Errorf("%s: %d batches, and a wait of %s", name, batches, longest)
			}
		})
	}
}
