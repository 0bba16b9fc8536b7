package backfill

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// waitState is what an object that needs a write is waiting for.
type waitState int

const (
	queued waitState = iota
	behindDependents
	draining
	failing
)

type waiter struct {
	state   waitState
	since   time.Time
	detail  string // why it fails, or where it drains from
	newborn bool
}

// progress is what a runner knows to be unfinished.
type progress struct {
	checked atomic.Int64 // by the current sweep

	mu      sync.Mutex
	waiters map[key]waiter
	faults  map[string]string // of watches and lists, by activity
	// sweeping is whether a sweep is under way. The times are those of the last complete one.
	sweeping              bool
	sweptFrom, sweptUntil time.Time
}

func newProgress() *progress {
	return &progress{waiters: map[key]waiter{}, faults: map[string]string{}}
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

func (p *progress) wait(k key, state waitState) {
	p.update(k, func(w *waiter) {
		// Being looked at again does not end what it was waiting for.
		if state != queued {
			w.state = state
		}
	})
}

func (p *progress) drain(k key, from stamp.Place) {
	p.update(k, func(w *waiter) {
		w.state, w.detail = draining, fmt.Sprintf("in partition %d", from.Partition)
		if from.Shard != "" {
			w.detail = "on shard " + from.Shard
		}
	})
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
	if err == nil {
		delete(p.faults, activity)
	} else {
		p.faults[activity] = err.Error()
	}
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

// summary is progress at one moment.
type summary struct {
	sweeping              bool
	sweptFrom, sweptUntil time.Time
	checked               int64
	faults                []string
	// waiting counts all that wait; leaving, those of resources that are leaving.
	waiting, leaving int
	oldest           time.Duration
	// These have waited for longer than a healthy write or drain takes.
	late     int
	draining map[key]string
	failing  []string
}

func (p *progress) summarize(patience time.Duration) summary {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := summary{sweeping: p.sweeping, sweptFrom: p.sweptFrom, sweptUntil: p.sweptUntil, checked: p.checked.Load(), waiting: len(p.waiters), draining: map[key]string{}}
	for _, fault := range p.faults {
		s.faults = append(s.faults, fault)
	}
	for k, w := range p.waiters {
		age := time.Since(w.since)
		s.oldest = max(s.oldest, age)
		if k.resource.Leaving {
			s.leaving++
		}
		switch {
		case age < patience:
		case w.state == failing:
			s.failing = append(s.failing, fmt.Sprintf("%s: %s", k, w.detail))
		case w.state == draining:
			s.draining[k] = fmt.Sprintf("%s %s", k, w.detail)
		default:
			s.late++
		}
	}
	slices.Sort(s.faults)
	slices.Sort(s.failing)
	return s
}
