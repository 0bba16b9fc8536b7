//go:build recipes

package recipes_test

import (
	"context"
	"sync"
	"testing"
	"time"
)

// backend is what a controller waits for outside the cluster. Two calls at once for one piece of work fail the test.
type backend struct {
	t       *testing.T
	latency time.Duration

	mu      sync.Mutex
	running map[string]bool
	calls   map[string]int
}

func newBackend(t *testing.T, latency time.Duration) *backend {
	return &backend{t: t, latency: latency, running: map[string]bool{}, calls: map[string]int{}}
}

// do takes the backend's latency, unless the caller goes away.
func (b *backend) do(ctx context.Context, work string) {
	b.mu.Lock()
	if b.running[work] {
		b.t.Errorf("two workers are at %s", work)
	}
	b.running[work] = true
	b.calls[work]++
	b.mu.Unlock()

	select {
	case <-time.After(b.latency):
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.running, work)
}

func (b *backend) wasAskedFor(work string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls[work] > 0
}

// repeats counts the calls after the first for each piece of work. They are no fault: a controller repeats a call that
// was cut short, and one whose outcome its cache does not have yet.
func (b *backend) repeats() (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, calls := range b.calls {
		n += calls - 1
	}
	return n
}
