// Package batch gathers owners that need a list of the same namespace, so that they share one. With a
// list for each owner, the cost would grow with the square of their number.
package batch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const (
	// burst is how many batches in a row a group gets without waiting: enough for one family's passes.
	burst = 4
	// idle is the pause after which a group has a new burst.
	idle = time.Second
	// After the burst, a batch waits until nothing has joined it for quiet, but no longer than
	// shortestLimit. That limit rises to keep a slow list to a tenth of the time, up to longestLimit.
	quiet         = 50 * time.Millisecond
	shortestLimit = 750 * time.Millisecond
	longestLimit  = 10 * time.Second
)

// Queue holds items by group, and hands each group's items over together.
type Queue[G, K comparable, V any] struct {
	groups workqueue.TypedDelayingInterface[G]

	mu      sync.Mutex
	waiting map[G]*batch[K, V]
	open    map[*batch[K, V]]bool // waiting or under way
	size    int
	streaks map[G]streak
	pruned  time.Time
}

type batch[K comparable, V any] struct {
	items       map[K]V
	first, last time.Time // when items joined
	done        chan struct{}
}

// streak is a group's recent batches.
type streak struct {
	batches int
	ended   time.Time
	listing time.Duration // of the last one
}

// NewQueue returns an empty Queue. It must be run, or it leaks a goroutine.
func NewQueue[G, K comparable, V any]() *Queue[G, K, V] {
	return &Queue[G, K, V]{
		groups: workqueue.NewTypedDelayingQueue[G](), waiting: map[G]*batch[K, V]{}, open: map[*batch[K, V]]bool{}, streaks: map[G]streak{},
	}
}

// Add puts an item into its group's next batch, in place of any with the same key.
func (q *Queue[G, K, V]) Add(group G, key K, item V) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.waiting[group]
	if b == nil {
		b = &batch[K, V]{items: map[K]V{}, first: time.Now(), done: make(chan struct{})}
		q.waiting[group], q.open[b] = b, true
		q.groups.Add(group)
	}
	if _, known := b.items[key]; !known {
		q.size++
		b.last = time.Now()
	}
	b.items[key] = item
}

// Len counts the items that are waiting or being handled.
func (q *Queue[G, K, V]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.size
}

// Flush waits for the items that were added before it was called.
func (q *Queue[G, K, V]) Flush(ctx context.Context) {
	q.mu.Lock()
	open := slices.Collect(maps.Keys(q.open))
	q.mu.Unlock()
	for _, b := range open {
		select {
		case <-b.done:
		case <-ctx.Done():
		}
	}
}

// Run handles batches, one at a time for each group, until ctx ends. handle returns the time that it
// spent on listing.
func (q *Queue[G, K, V]) Run(ctx context.Context, workers int, handle func(G, map[K]V) time.Duration) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for group, shutDown := q.groups.Get(); !shutDown && ctx.Err() == nil; group, shutDown = q.groups.Get() {
				if b := q.take(group); b != nil {
					q.finish(group, b, handle(group, b.items))
				}
				q.groups.Done(group)
			}
		})
	}
	<-ctx.Done()
	q.groups.ShutDown()
	running.Wait()
}

// take returns a group's batch if that is due, and otherwise comes back to it.
func (q *Queue[G, K, V]) take(group G) *batch[K, V] {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, s := q.waiting[group], q.streaks[group]
	if b == nil {
		return nil
	}
	if b.first.Sub(s.ended) > idle {
		delete(q.streaks, group)
	} else if s.batches >= burst {
		limit := min(max(shortestLimit, 10*s.listing), longestLimit)
		if wait := min(time.Until(b.last.Add(quiet)), time.Until(b.first.Add(limit))); wait > 0 {
			q.groups.AddAfter(group, wait)
			return nil
		}
	}
	delete(q.waiting, group)
	return b
}

func (q *Queue[G, K, V]) finish(group G, b *batch[K, V], listing time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.size -= len(b.items)
	delete(q.open, b)
	close(b.done)
	q.streaks[group] = streak{batches: q.streaks[group].batches + 1, ended: time.Now(), listing: listing}
	if time.Since(q.pruned) > longestLimit {
		maps.DeleteFunc(q.streaks, func(_ G, s streak) bool { return time.Since(s.ended) > 2*longestLimit })
		q.pruned = time.Now()
	}
}
