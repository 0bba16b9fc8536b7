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
	// After the burst, a batch is due once it has an item for every objectsPerItem that the list will read.
	objectsPerItem = 5
	// It is also due after a gap in arrivals, which must be longer the more items have come.
	quiet, quietPerItem = 50 * time.Millisecond, 5 * time.Millisecond
	// Failing both, it waits waitPerObject for each object that the list will read, up to LongestWait.
	waitPerObject = 4 * time.Millisecond
	// LongestWait is the most that a batch is held back.
	LongestWait = 10 * time.Second
	// timePerObject converts a list's duration into objects, because a list with a selector can scan many and return
	// few.
	timePerObject = 100 * time.Microsecond
)

// Cost is what a batch's lists took.
type Cost struct {
	Objects int
	Time    time.Duration
}

// Queue holds items by group, and hands each group's items over together.
type Queue[G, K comparable, V any] struct {
	groups workqueue.TypedDelayingInterface[G]

	mu        sync.Mutex
	waiting   map[G]*batch[K, V]
	open      map[*batch[K, V]]bool // waiting or under way
	backlog   int
	histories map[G]history
	pruned    time.Time
}

type batch[K comparable, V any] struct {
	items         map[K]V
	first, last   time.Time // when items joined
	held, flushed bool
	done          chan struct{}
}

// history counts a group's batches since it was last idle.
type history struct {
	batches int
	ended   time.Time
	// items and objects are the size of the last one, and of its list.
	items, objects int
}

// NewQueue returns an empty Queue. It must be run, or it leaks a goroutine.
func NewQueue[G, K comparable, V any]() *Queue[G, K, V] {
	return &Queue[G, K, V]{
		groups: workqueue.NewTypedDelayingQueue[G](), waiting: map[G]*batch[K, V]{}, open: map[*batch[K, V]]bool{},
		histories: map[G]history{},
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
		b.last = time.Now()
		if !b.held {
			q.backlog++
		}
	}
	b.items[key] = item
	if len(b.items)*objectsPerItem >= q.histories[group].objects {
		q.groups.Add(group)
	}
}

// Backlog counts the items that are being handled or wait for a worker. It leaves out those of a batch
// that is held back until more have come.
func (q *Queue[G, K, V]) Backlog() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.backlog
}

// Flush waits for the items that were added before it was called, and holds none of them back.
func (q *Queue[G, K, V]) Flush(ctx context.Context) {
	q.mu.Lock()
	for group, b := range q.waiting {
		b.flushed = true
		q.groups.Add(group)
	}
	open := slices.Collect(maps.Keys(q.open))
	q.mu.Unlock()
	for _, b := range open {
		select {
		case <-b.done:
		case <-ctx.Done():
		}
	}
}

// Run handles batches, one at a time for each group, until ctx ends.
func (q *Queue[G, K, V]) Run(ctx context.Context, workers int, handle func(G, map[K]V) Cost) {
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

// take returns a group's batch if that is due, and otherwise queues the group for when it will be.
func (q *Queue[G, K, V]) take(group G) *batch[K, V] {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, s := q.waiting[group], q.histories[group]
	if b == nil {
		return nil
	}
	if b.first.Sub(s.ended) > idle {
		delete(q.histories, group)
	} else if wait := s.wait(len(b.items), b.first, b.last); wait > 0 && !b.flushed {
		q.hold(b, true)
		q.groups.AddAfter(group, wait)
		return nil
	}
	q.hold(b, false)
	delete(q.waiting, group)
	return b
}

func (q *Queue[G, K, V]) hold(b *batch[K, V], held bool) {
	switch {
	case held && !b.held:
		q.backlog -= len(b.items)
	case !held && b.held:
		q.backlog += len(b.items)
	}
	b.held = held
}

// wait returns the time until the next batch is due, given its size and when items joined it.
func (s history) wait(items int, first, last time.Time) time.Duration {
	if s.batches < burst || items*objectsPerItem >= s.objects {
		return 0
	}
	stopped := last.Add(quiet + time.Duration(max(items, s.items/2))*quietPerItem)
	overdue := first.Add(min(time.Duration(s.objects)*waitPerObject, LongestWait))
	return min(time.Until(stopped), time.Until(overdue))
}

func (q *Queue[G, K, V]) finish(group G, b *batch[K, V], cost Cost) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.backlog -= len(b.items)
	delete(q.open, b)
	close(b.done)
	q.histories[group] = history{
		batches: q.histories[group].batches + 1, ended: time.Now(),
		items: len(b.items), objects: max(cost.Objects, int(cost.Time/timePerObject)),
	}
	if time.Since(q.pruned) > LongestWait {
		maps.DeleteFunc(q.histories, func(_ G, s history) bool { return time.Since(s.ended) > 2*LongestWait })
		q.pruned = time.Now()
	}
}
