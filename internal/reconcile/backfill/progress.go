package backfill

import (
	"cmp"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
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
	contested  // for a back-off, because another writer undoes its stamps
	busy       // for its shard to finish with it, or with one of its family
	ordered    // for the resources that move first
	held       // for its patch to change nothing but stamps
	outOfReach // for nothing: the platform keeps Signet out of its namespace
)

type waiter struct {
	state     waitState
	since     time.Time
	detail    string // why it fails, where it drains from, or what is busy
	justNamed bool
	// wayOn says what a user can do about a held object.
	wayOn string
	// busySince is when its move first had to wait for that, and overdue whether that wait has timed out.
	busySince time.Time
	overdue   bool
	// busyDependent is the last of its family that it has had to wait for.
	busyDependent *stamp.ID
	// inTurn is whether the resources that move first have done so.
	inTurn bool
}

// fault is a run of failures of a list or a watch.
type fault struct {
	text        string
	first, last time.Time
}

// lasting is false for the few seconds in which an API server that is starting forbids everything.
func (f fault) lasting() bool { return f.last.Sub(f.first) >= 2*patience }

// sweepTimes are when a sweep began and ended.
type sweepTimes struct{ from, until time.Time }

// progress is what the pipeline knows to be unfinished.
type progress struct {
	waiters syncmap.Map[stamp.ID, waiter]
	faults  syncmap.Map[string, fault] // of watches and lists, by activity
	// awaited says, for each resource with ordered objects, what they wait for.
	awaited syncmap.Map[*stamp.Resource, string]
	// cuts has the objects at which a cycle is cut, each with the owner that it does not follow.
	cuts syncmap.Map[stamp.ID, string]

	sweeping atomic.Bool
	checked  atomic.Int64 // by the current sweep
	// swept is the last complete sweep; nil before the first.
	swept atomic.Pointer[sweepTimes]
}

// update counts an object as waiting, unless it already is, and changes its entry.
func (p *progress) update(id stamp.ID, change func(*waiter)) {
	p.waiters.Update(id, func(w waiter) waiter {
		w.since = cmp.Or(w.since, time.Now())
		change(&w)
		return w
	})
}

// add leaves an object that is already draining or failing in that state.
func (p *progress) add(id stamp.ID) { p.update(id, func(*waiter) {}) }

// set records what an object waits for, and reports whether its state has changed.
func (p *progress) set(id stamp.ID, state waitState, detail string) (changed bool) {
	p.update(id, func(w *waiter) { changed, w.state, w.detail = w.state != state, state, detail })
	return changed
}

func (p *progress) justNamed(id stamp.ID) bool {
	w := p.waiters.Get(id)
	return w.justNamed && time.Since(w.since) < time.Second
}

func (p *progress) setFault(activity string, err error) {
	if err == nil || utilnet.IsConnectionRefused(err) {
		p.faults.Delete(activity)
		return
	}
	now := time.Now()
	p.faults.Update(activity, func(f fault) fault { return fault{text: err.Error(), first: cmp.Or(f.first, now), last: now} })
}

func (p *progress) beginSweep() {
	p.checked.Store(0)
	p.sweeping.Store(true)
}

func (p *progress) endSweep(began time.Time, complete bool) {
	if complete {
		p.swept.Store(&sweepTimes{began, time.Now()})
	}
	p.sweeping.Store(false)
}
