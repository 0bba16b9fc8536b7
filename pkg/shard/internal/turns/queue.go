// Package turns has tenants take turns in a controller's queue, so that one with a thousand requests does not keep
// another's waiting behind all of them.
package turns

import (
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

const (
	// usual is the priority of edits, timers and retries. Requests of any other pass as they are.
	usual = 0
	// parked is that of a request which waits for its tenant's turn. It still comes before a gain's first pass.
	parked = -1
	// crowd is how many requests may wait before turns begin. They cost each request another trip through the queue.
	crowd = 3
)

// Queue keeps one request of each tenant at the usual priority, and parks the others below that. The requests stay
// in the controller's own queue, which goes on merging duplicates. They are sorted as they come out, timers included.
type Queue[T comparable] struct {
	priorityqueue.PriorityQueue[T]
	tenantOf func(T) string

	// taking lets one worker at a time take a request, and guards what follows. A request that another worker had just
	// taken would otherwise be queued again when its turn came.
	taking   chan struct{}
	byTenant map[string]*line[T]
	// lineOf has each request that is first in a line, or parked.
	lineOf map[T]*line[T]
}

// line has the requests of one tenant. rest may also have some that were urgent, and have been served.
type line[T comparable] struct {
	tenant string
	first  T
	rest   []T
}

// Wrap returns a queue that takes turns.
func Wrap[T comparable](queue priorityqueue.PriorityQueue[T], tenantOf func(T) string) *Queue[T] {
	return &Queue[T]{
		PriorityQueue: queue, tenantOf: tenantOf, taking: make(chan struct{}, 1),
		byTenant: map[string]*line[T]{}, lineOf: map[T]*line[T]{},
	}
}

// Get is GetWithPriority without the priority.
func (q *Queue[T]) Get() (request T, shutdown bool) {
	request, _, shutdown = q.GetWithPriority()
	return request, shutdown
}

// GetWithPriority returns the next request whose turn it is.
func (q *Queue[T]) GetWithPriority() (request T, priority int, shutdown bool) {
	q.taking <- struct{}{}
	defer func() { <-q.taking }()
	for {
		request, priority, shutdown = q.PriorityQueue.GetWithPriority()
		if shutdown {
			return request, priority, true
		}
		priority, isDue := q.sort(request, priority)
		if isDue {
			return request, priority, false
		}
		q.add(request, priority)
		q.Done(request)
	}
}

func (q *Queue[T]) add(request T, priority int) {
	q.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, request)
}

// sort says whether a request is served or put back, and at which priority.
func (q *Queue[T]) sort(request T, priority int) (_ int, isDue bool) {
	switch own := q.lineOf[request]; {
	case own != nil && own.first == request:
		delete(q.lineOf, request)
		q.advance(own)
		return max(priority, usual), true
	case own != nil && priority == usual: // A further event keeps its place.
		return parked, false
	case own != nil: // It is urgent.
		delete(q.lineOf, request)
		return max(priority, usual), true
	case priority != usual, len(q.byTenant) == 0 && q.Len() < crowd:
		return priority, true
	default:
		return q.join(request), false
	}
}

// join puts a request in its tenant's line. The first goes to the back of the queue, so that the tenant's other
// requests come out and are parked before it is served.
func (q *Queue[T]) join(request T) (priority int) {
	tenant := q.tenantOf(request)
	if l := q.byTenant[tenant]; l != nil {
		q.lineOf[request], l.rest = l, append(l.rest, request)
		return parked
	}
	q.byTenant[tenant] = &line[T]{tenant: tenant, first: request}
	q.lineOf[request] = q.byTenant[tenant]
	return usual
}

// advance gives a line its next first request, or ends it.
func (q *Queue[T]) advance(l *line[T]) {
	for len(l.rest) > 0 {
		l.first, l.rest = l.rest[0], l.rest[1:]
		if q.lineOf[l.first] == l {
			q.add(l.first, usual)
			return
		}
	}
	delete(q.byTenant, l.tenant)
}
