package backfill

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/signet-k8s/signet/internal/membership"
	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// patience keeps everyday work, such as stamping a generated name, out of the Ring's status.
const patience = 2 * time.Second

// waitState is what an object that needs a write is waiting for.
type waitState int

const (
	queued waitState = iota // for a worker, or for others of its family
	draining
	failing
	contested // for a back-off, because another writer undoes its stamps
)

type waiter struct {
	state     waitState
	since     time.Time
	detail    string // why it fails, or where it drains from
	justNamed bool
}

// fault is a run of failures of a list or a watch.
type fault struct {
	text        string
	first, last time.Time
}

// lasting is false for the few seconds in which an API server that is starting forbids everything.
func (f fault) lasting() bool { return f.last.Sub(f.first) >= 2*patience }

// progress is what the pipeline knows to be unfinished.
type progress struct {
	checked atomic.Int64 // by the current sweep

	mu      sync.Mutex
	waiters map[stamp.ID]waiter
	faults  map[string]fault // of watches and lists, by activity
	// sweeping is whether a sweep is under way. The times are those of the last complete one.
	sweeping              bool
	sweptFrom, sweptUntil time.Time
}

func newProgress() *progress {
	return &progress{waiters: map[stamp.ID]waiter{}, faults: map[string]fault{}}
}

func (p *progress) update(id stamp.ID, change func(*waiter)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w, known := p.waiters[id]
	if !known {
		w.since = time.Now()
	}
	change(&w)
	p.waiters[id] = w
}

// add counts an object as waiting. If it is already draining or failing, it stays so.
func (p *progress) add(id stamp.ID) { p.update(id, func(*waiter) {}) }

// awaitDependents records that only its dependents hold an object up, which ends a drain or a failure.
func (p *progress) awaitDependents(id stamp.ID) { p.update(id, func(w *waiter) { w.state = queued }) }

// postpone records that an object waits out a back-off, which ends a drain or a failure.
func (p *progress) postpone(id stamp.ID, isContested bool) {
	p.update(id, func(w *waiter) {
		if w.state = queued; isContested {
			w.state = contested
		}
	})
}

// drain reports whether the drain is new.
func (p *progress) drain(id stamp.ID, from membership.Place) (isNew bool) {
	p.update(id, func(w *waiter) {
		isNew = w.state != draining
		w.state, w.detail = draining, fmt.Sprintf("in partition %d", from.Partition)
		if from.Shard != "" {
			w.detail = "on shard " + from.Shard
		}
	})
	return isNew
}

// drains returns the objects that wait for their holder.
func (p *progress) drains() (ids []stamp.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, w := range p.waiters {
		if w.state == draining {
			ids = append(ids, id)
		}
	}
	return ids
}

// fail reports whether the failure is new.
func (p *progress) fail(id stamp.ID, err error) (isNew bool) {
	p.update(id, func(w *waiter) {
		isNew = w.state != failing
		w.state, w.detail = failing, objects.Describe(err)
	})
	return isNew
}

func (p *progress) markJustNamed(id stamp.ID) { p.update(id, func(w *waiter) { w.justNamed = true }) }

func (p *progress) justNamed(id stamp.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiters[id].justNamed && time.Since(p.waiters[id].since) < time.Second
}

func (p *progress) done(id stamp.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.waiters, id)
}

func (p *progress) setFault(activity string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil || utilnet.IsConnectionRefused(err) {
		delete(p.faults, activity)
		return
	}
	now := time.Now()
	p.faults[activity] = fault{text: err.Error(), first: cmp.Or(p.faults[activity].first, now), last: now}
}

func (p *progress) beginSweep() {
	p.checked.Store(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweeping = true
}

func (p *progress) endSweep(began time.Time, complete bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeping = false; complete {
		p.sweptFrom, p.sweptUntil = began, time.Now()
	}
}
