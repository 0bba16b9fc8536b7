// Package inflight tracks a member's in-flight work against its Lease and the Ring's table. It decides
// when work may start, when it is cancelled, and whether it may write. It makes no requests.
package inflight

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/leasestate"
	"github.com/signet-k8s/signet/internal/table"
)

// ErrFenced is the error of a write without a valid Lease, and the cause with which work is cancelled
// when its Lease expires.
var ErrFenced = errors.New("the member no longer holds the Lease for this work")

var errGraceOver = errors.New("the object is being handed over, and the grace period has passed")

var errLost = errors.New("the object has been deleted, or is no longer this member's")

// Key names an object of any kind.
type Key struct {
	Kind schema.GroupKind
	types.NamespacedName
}

// ObjectName returns the object's name as the Ring's status has it.
func (k Key) ObjectName() v1alpha1.ObjectName {
	return v1alpha1.ObjectName{Group: k.Kind.Group, Kind: k.Kind.Kind, Namespace: k.Namespace, Name: k.Name}
}

// KeyOf undoes [Key.ObjectName].
func KeyOf(object v1alpha1.ObjectName) Key {
	return Key{object.GroupKind(), types.NamespacedName{Namespace: object.Namespace, Name: object.Name}}
}

// Tracker is the state that a member's goroutines share. All work starts and ends here.
type Tracker struct {
	gracePeriod time.Duration

	mu           sync.Mutex
	ring         *v1alpha1.Ring
	ringRead     bool
	revoked      revocations
	lease        *lease // the latest; nil before the first
	running      map[*work]bool
	byKey        map[Key][]*work // the same work, by object
	busy         map[*lease]int  // how much of it each Lease has
	barriers     map[Key]*barrier
	shuttingDown bool
	// lingers and departing are as SetLingers and Depart have left them.
	lingers, departing bool
	problem            request.Problem
	notes              map[string]string // replaced at each change
	changed            chan struct{}     // closed and replaced as Snapshot.Changed describes
}

// lease is one of the Leases that the member holds, one after another.
type lease struct {
	*leasestate.State
	ringUID, uid    types.UID
	name            string
	listed, hasHeir bool
	// awaited are the partitions for which the table awaits this member's answer. releasers counts all such members.
	awaited   v1alpha1.PartitionSet
	releasers int
	// forElection is set on a Lease that follows no table. It is granted nothing, or else every object.
	forElection bool
}

// work is a running reconcile, something that one left running in the background, or the answer to a drain.
type work struct {
	tracker   *Tracker
	lease     *lease
	key       Key
	partition int
	version   string // empty for work on a deleted object
	cancel    context.CancelCauseFunc
	began     time.Time
	// background work gets no grace period, because it would not end by itself.
	background bool
	// lost is set once the object has been deleted or taken away.
	lost  bool
	grace *time.Timer // set once a handover or a drain waits for this work
}

// barrier keeps work off a draining object, up to the resourceVersion that requested the drain. Drains
// are seen through a watch of their own, so the cache may still have the object from before the request.
type barrier struct {
	version string
	since   time.Time
	// later is a version that a read has shown to come after the drain, whatever the versions' order says.
	later string
}

// NewTracker returns a Tracker that cancels work gracePeriod after its object is taken away.
func NewTracker(gracePeriod time.Duration) *Tracker {
	return &Tracker{
		gracePeriod: gracePeriod, running: map[*work]bool{}, byKey: map[Key][]*work{}, busy: map[*lease]int{},
		barriers: map[Key]*barrier{}, changed: make(chan struct{}),
	}
}

// SetRing takes each version of the Ring in order, and nil while there is no Ring.
func (t *Tracker) SetRing(ring *v1alpha1.Ring) {
	t.update(func() { t.revoked, t.ring, t.ringRead = t.revoked.next(t.ring, ring), ring, true })
}

// SetProblem sets the problem that the Lease should report.
func (t *Tracker) SetProblem(problem request.Problem) { t.update(func() { t.problem = problem }) }

// SetNote sets an annotation that the Lease should soon have. The empty value removes it.
func (t *Tracker) SetNote(annotation, value string) {
	if t.Snapshot().Notes[annotation] == value {
		return
	}
	t.update(func() {
		notes := map[string]string{}
		maps.Copy(notes, t.notes)
		notes[annotation] = value
		t.notes = notes
	})
}

// Suspects returns those of the Ring, which must not be changed. It is quicker than a Snapshot.
func (t *Tracker) Suspects() []v1alpha1.Suspect {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ring == nil {
		return nil
	}
	return t.ring.Status.Suspects
}

// SetLease takes a new Lease in a Ring. sent is when the request that created it was sent.
func (t *Tracker) SetLease(ringUID, uid types.UID, name string, duration time.Duration, sent time.Time) {
	t.update(func() {
		t.lease = &lease{State: leasestate.New(ringUID, duration, sent), ringUID: ringUID, uid: uid, name: name}
	})
}

// SetElectionLease takes a new Lease with which the member stands for election. The member calls win
// once it knows that nobody else is working, and resign to stop.
func (t *Tracker) SetElectionLease(name string, duration time.Duration, sent time.Time) (win, resign func()) {
	l := &lease{State: leasestate.New("", duration, sent), name: name, forElection: true}
	t.update(func() { t.lease = l })
	win = func() { t.update(func() { l.Apply(0, v1alpha1.FirstPartitions(v1alpha1.MaxPartitions)) }) }
	return win, func() { t.update(l.Close) }
}

// LeaseRenewed records a renewal that was sent at that time and succeeded.
func (t *Tracker) LeaseRenewed(sent time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lease.Renewed(sent, time.Now())
}

// ExpireLease ends the current Lease, and cancels its work at once.
func (t *Tracker) ExpireLease() {
	t.update(func() {
		if t.lease != nil {
			t.lease.Expire()
		}
	})
}

// update makes a change under the lock, then applies the table to the Lease and cancels work that must stop.
func (t *Tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	if l := t.lease; l != nil {
		if t.shuttingDown {
			l.Close()
		}
		if !l.forElection {
			l.follow(t.ring, t.mayLinger())
		}
	}
	for w := range t.running {
		if !w.lease.Valid(time.Now()) {
			w.cancel(ErrFenced)
		} else if !w.lease.Granted().Has(w.partition) {
			t.takeAway(w)
		}
	}
	t.notify()
}

func (l *lease) follow(ring *v1alpha1.Ring, lingers bool) {
	sameRing := ring != nil && ring.UID == l.ringUID
	if !sameRing || ring.DeletionTimestamp != nil {
		l.Close()
	}
	if !sameRing {
		return
	}
	current := table.Read(&ring.Status)
	row := current.RowOf(l.uid)
	l.listed, l.awaited = row.LeaseUID != "", row.Releasing.Difference(row.Partitions)
	l.releasers, l.hasHeir = 0, false
	for _, other := range current.Rows {
		if other.IsReleasing() {
			l.releasers++
		}
		isLeaving := other.IsReleasing() && other.Partitions.IsEmpty()
		l.hasHeir = l.hasHeir || (other.LeaseUID != l.uid && !isLeaving)
	}
	grant := row.Partitions
	if lingers && l.hasHeir {
		grant = grant.Union(l.awaited.Intersection(l.Active()))
	}
	l.Apply(current.Epoch, grant)
}

func (t *Tracker) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// takeAway cancels work that a handover or a drain waits for: background work now, and the rest after the grace period.
func (t *Tracker) takeAway(w *work) {
	w.lose()
	if w.grace == nil {
		w.grace = time.AfterFunc(t.gracePeriod, func() { w.cancel(errGraceOver) })
	}
}

func (w *work) lose() {
	w.lost = true
	if w.background {
		w.cancel(errLost)
	}
}
