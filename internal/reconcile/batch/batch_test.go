package batch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// run adds n items, a gap apart. It returns the number of batches, and the longest that an item waited.
func run(t *testing.T, n int, gap time.Duration, objects int) (batches int, longest time.Duration) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	queue, handled := NewQueue[string, int, time.Time](), 0
	go queue.Run(ctx, 2, func(_ string, items map[int]time.Time) Cost {
		batches++
		for _, added := range items {
			handled++
			longest = max(longest, time.Since(added))
		}
		time.Sleep(time.Millisecond)
		return Cost{Objects: objects}
	})
	for i := range n {
		queue.Add("namespace", i, time.Now())
		time.Sleep(gap)
	}
	queue.Flush(ctx)
	if handled != n || queue.Backlog() != 0 {
		t.Errorf("%d of %d items were handled, and %d are left", handled, n, queue.Backlog())
	}
	return batches, longest
}

func TestBatches(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		n, objects, most int
		gap, longest     time.Duration
	}{
		"one family's passes do not wait": {n: burst, gap: 5 * ms, objects: 1000, most: burst},
		"nor do rare items":               {n: 20, gap: 2 * idle, objects: 1000, most: 20},
		"nor those of a short list":       {n: 20, gap: 5 * ms, objects: objectsPerItem, most: 20},
		"a trickle waits a moment":        {n: 20, gap: 100 * ms, objects: 1000, most: 20, longest: quiet + quietPerItem},
		"a stream shares its lists":       {n: 400, gap: 5 * ms, objects: 400, most: burst + 5, longest: 400 * ms},
		"ten times the stream, no more": {
			n: 4000, gap: 5 * ms, objects: 4000, most: burst + 5, longest: 4 * time.Second,
		},
		"a slow stream is not held for long": {
			n: 1000, gap: 40 * ms, objects: 100_000, most: burst + 4, longest: LongestWait,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			if batches, longest := run(t, c.n, c.gap, c.objects); batches > c.most || longest > c.longest {
				t.Errorf("%s: %d batches, and a wait of %s", name, batches, longest)
			}
		})
	}
}
