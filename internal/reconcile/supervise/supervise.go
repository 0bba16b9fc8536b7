// Package supervise keeps one long-running job per Ring.
package supervise

import (
	"context"
	"sync"
)

// Group is a manager.Runnable that holds the jobs. K is what a job was started with.
type Group[K comparable] struct {
	leaderOnly bool
	ctx        context.Context
	cancel     context.CancelFunc
	running    sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job[K]
}

type job[K comparable] struct {
	key    K
	cancel context.CancelFunc
	done   chan struct{}
}

// NewGroup returns an empty Group.
func NewGroup[K comparable](leaderOnly bool) *Group[K] {
	ctx, cancel := context.WithCancel(context.Background())
	return &Group[K]{leaderOnly: leaderOnly, ctx: ctx, cancel: cancel, jobs: map[string]*job[K]{}}
}

// NeedLeaderElection tells the manager when to start and stop the Group.
func (g *Group[K]) NeedLeaderElection() bool { return g.leaderOnly }

// Start waits for ctx to end, then stops the jobs and waits for them.
func (g *Group[K]) Start(ctx context.Context) error {
	<-ctx.Done()
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.running.Wait()
	return nil
}

// Ensure starts run unless the Ring's job already has that key. Any other job of the Ring is
// stopped, and has returned before run is called. Ensure itself does not wait.
func (g *Group[K]) Ensure(ring string, key K, run func(context.Context)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if current := g.jobs[ring]; current == nil || current.key != key {
		g.replace(ring, key, run)
	}
}

// Runs reports whether the Ring has a job that has not been stopped.
func (g *Group[K]) Runs(ring string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	var none K
	return g.jobs[ring] != nil && g.jobs[ring].key != none
}

// Stop stops the Ring's job, if it has one, and then calls after. Stop itself does not wait.
func (g *Group[K]) Stop(ring string, after func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var none K
	g.replace(ring, none, func(context.Context) { after() })
}

func (g *Group[K]) replace(ring string, key K, run func(context.Context)) {
	if g.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(g.ctx)
	previous, next := g.jobs[ring], &job[K]{key: key, cancel: cancel, done: make(chan struct{})}
	g.jobs[ring] = next
	g.running.Go(func() {
		defer close(next.done)
		defer cancel()
		if previous != nil {
			previous.cancel()
			<-previous.done
		}
		if ctx.Err() == nil {
			run(ctx)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.jobs[ring] == next {
			delete(g.jobs, ring)
		}
	})
}
