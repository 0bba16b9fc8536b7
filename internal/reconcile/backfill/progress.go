package backfill

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// waitState is what an object that needs a write is waiting for.
type waitState int

const (
	queued waitState = iota // for a worker, or for others of its family
	draining
	failing
	contested // for its next turn against another writer
)

type waiter struct {
	state   waitState
	since   time.Time
	detail  string // why it fails, or where it drains from
	newborn bool
}

// fault is a run of failures of a list or a watch.
type fault struct {
	text        string
	first, last time.Time
}

// lasting is false for the few seconds in which an API server that is starting forbids everything.
func (f fault) lasting() bool { return f.last.Sub(f.first) >= 2*patience }

// progress is what a runner knows to be unfinished.
type progress struct {
	checked atomic.Int64 // by the current sweep

	mu      sync.Mutex
	waiters map[key]waiter
	faults  map[string]fault // of watches and lists, by activity
	// sweeping is whether a sweep is under way. The times are those of the last complete one.
	sweeping              bool
	sweptFrom, sweptUntil time.Time
}

func newProgress() *progress {
	return &progress{waiters: map[key]waiter{}, faults: map[string]fault{}}
}

func (p *progress) update(k key, change func(*waiter)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w, known := p.waiters[k]
	if !known {
		w.since = time.Now()
	}
	change(&w)
	p.waiters[k] = w
}

// add counts an object as waiting. Being looked at again does not end a drain or a failure.
func (p *progress) add(k key) { p.update(k, func(*waiter) {}) }

// awaitDependents does end them: what holds the object up is no longer its own.
func (p *progress) awaitDependents(k key) { p.update(k, func(w *waiter) { w.state = queued }) }

// postpone ends a drain or a failure too: the object now waits for its turn.
func (p *progress) postpone(k key, isContested bool) {
	p.update(k, func(w *waiter) {
		if w.state = queued; isContested {
			w.state = contested
		}
	})
}

// drain reports whether the drain is news.
func (p *progress) drain(k key, from stamp.Place) (news bool) {
	p.update(k, func(w *waiter) {
		news = w.state != draining
		w.state, w.detail = draining, fmt.Sprintf("in partition %d", from.Partition)
		if from.Shard != "" {
			w.detail = "on shard " + from.Shard
		}
	})
	return news
}

// drains returns the objects that wait for their holder.
func (p *progress) drains() (keys []key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for k, w := range p.waiters {
		if w.state == draining {
			keys = append(keys, k)
		}
	}
	return keys
}

// fail reports whether the failure is news.
func (p *progress) fail(k key, err error) (news bool) {
	p.update(k, func(w *waiter) {
		news = w.state != failing
		w.state, w.detail = failing, objects.Describe(err)
	})
	return news
}

func (p *progress) markNewborn(k key) { p.update(k, func(w *waiter) { w.newborn = true }) }

func (p *progress) isNewborn(k key) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiters[k].newborn && time.Since(p.waiters[k].since) < time.Second
}

func (p *progress) done(k key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.waiters, k)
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
