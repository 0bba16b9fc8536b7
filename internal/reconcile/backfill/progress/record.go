// Package progress records what a Ring's backfill has yet to finish, and words that as the Backfilled condition. It
// does no I/O.
package progress

import (
	"cmp"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Patience keeps everyday work, such as stamping a generated name, out of the Ring's status.
const Patience = 2 * time.Second

// State is what an object that needs a write is waiting for.
type State int

// An object waits for one of these.
const (
	Queued     State = iota // for a worker, or for others of its family
	Draining                // for its holder to let go
	Failing                 // for a retry
	Contested               // for a back-off, because another writer undoes its stamps
	Busy                    // for its shard to finish with it, or with one of its family
	Ordered                 // for the resources that move first
	Held                    // for its patch to change nothing but stamps
	OutOfReach              // for nothing: the platform keeps Signet out of its namespace
)

// Wait is a State with its cause. The zero Wait needs only a worker.
type Wait struct {
	State State
	// Detail says why the object fails, where it drains from, or what is busy.
	Detail string
}

// Waiter is what is known of an unfinished object. All of it is dropped when the object is finished or deleted.
type Waiter struct {
	Wait
	Since time.Time
	// JustNamed is whether the object was new, with a generated name, when it began to wait.
	JustNamed bool
	// AwaitsHolder is the place whose holder has yet to answer the object's drain, or nil.
	AwaitsHolder *membership.Place
	// WayOn says what a user can do about a Held object.
	WayOn string
	// Shard is used only on Named rings.
	Shard ShardMove
}

// ShardMove is how far an object has come in waiting to change shard.
type ShardMove struct {
	// BusySince is when its move first had to wait for work on it, and Overdue whether that wait has timed out.
	BusySince time.Time
	Overdue   bool
	// BusyDependent is the last of its family that it has had to wait for.
	BusyDependent *stamp.ID
	// InTurn is whether the resources that move first have done so.
	InTurn bool
}

// fault is a run of failures of a list or a watch.
type fault struct {
	text     string
	failures streak.Streak
}

// lasting is false for the few seconds in which an API server that is starting forbids everything.
func (f fault) lasting() bool { return f.failures.Length() >= 2*Patience }

// Sweep is when a sweep began and ended.
type Sweep struct{ From, Until time.Time }

// Record is what one pipeline knows to be unfinished. It is safe for concurrent use, and the zero Record is empty.
type Record struct {
	// Awaited says, for each resource with Ordered objects, what they wait for.
	Awaited syncmap.Map[*stamp.Resource, string]
	// Cuts has the objects at which a cycle is cut, each with the owner that it does not follow.
	Cuts syncmap.Map[stamp.ID, string]

	waiters syncmap.Map[stamp.ID, Waiter]
	faults  syncmap.Map[string, fault] // of watches and lists, by activity

	sweeping atomic.Bool
	checked  atomic.Int64 // by the current sweep
	// swept is the last complete sweep; nil before the first.
	swept atomic.Pointer[Sweep]
}

// Get returns the zero Waiter for an object that does not wait.
func (r *Record) Get(id stamp.ID) Waiter { return r.waiters.Get(id) }

// In returns the objects that are in a state.
func (r *Record) In(state State) map[stamp.ID]Waiter {
	return r.waiters.Select(func(w Waiter) bool { return w.State == state })
}

// Update counts an object as waiting, unless it already is, and changes its entry.
func (r *Record) Update(id stamp.ID, change func(*Waiter)) {
	r.waiters.Update(id, func(w Waiter) Waiter {
		w.Since = cmp.Or(w.Since, time.Now())
		change(&w)
		return w
	})
}

// Add counts an object as waiting. One that is already draining or failing stays in that state.
func (r *Record) Add(id stamp.ID) { r.Update(id, func(*Waiter) {}) }

// Set records what an object waits for, and reports whether its state has changed.
func (r *Record) Set(id stamp.ID, state State, detail string) (changed bool) {
	r.Update(id, func(w *Waiter) {
		changed = w.State != state
		w.Wait = Wait{State: state, Detail: detail}
	})
	return changed
}

// Forget ends an object's wait.
func (r *Record) Forget(id stamp.ID) { r.waiters.Delete(id) }

// JustNamed reports whether an object has had its generated name for too short a time to have dependents.
func (r *Record) JustNamed(id stamp.ID) bool {
	w := r.waiters.Get(id)
	return w.JustNamed && time.Since(w.Since) < time.Second
}

// SetFault records how the last attempt at a list or a watch ended.
func (r *Record) SetFault(activity string, err error) {
	if err == nil || utilnet.IsConnectionRefused(err) {
		r.faults.Delete(activity)
		return
	}
	r.faults.Update(activity, func(f fault) fault {
		return fault{text: err.Error(), failures: f.failures.Extend(time.Now())}
	})
}

// BeginSweep starts the count of objects anew.
func (r *Record) BeginSweep() {
	r.checked.Store(0)
	r.sweeping.Store(true)
}

// Checked counts an object that the sweep has looked at.
func (r *Record) Checked() { r.checked.Add(1) }

// EndSweep takes whether the sweep has seen all of the Ring's objects.
func (r *Record) EndSweep(began time.Time, complete bool) {
	if complete {
		r.swept.Store(&Sweep{From: began, Until: time.Now()})
	}
	r.sweeping.Store(false)
}
