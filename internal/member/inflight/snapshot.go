package inflight

import (
	"context"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/leasestate"
)

// Snapshot is a Tracker's state at one moment.
type Snapshot struct {
	// Changed is closed once a new Snapshot may differ. A renewal, which only moves Deadline, does not close it.
	Changed <-chan struct{}
	// Ring is nil if there is none, and until RingRead.
	Ring         *v1alpha1.Ring
	RingRead     bool
	ShuttingDown bool
	Problem      request.Problem
	// Notes are the annotations that [Tracker.SetNote] has set. They must not be changed.
	Notes map[string]string
	// InUse is what the caches must hold. It includes the partitions of fenced work, which may still
	// read the caches and would take a missing object for a deleted one.
	InUse v1alpha1.PartitionSet
	// AllInUse is whether they must hold every object, with a partition or without, because the member is or was elected.
	AllInUse bool
	// Running counts the work that has begun and not ended.
	Running int
	revoked revocations

	// LeaseName and all that follows are zero unless the member has a valid Lease.
	LeaseName string
	Deadline  time.Time
	// Listed is whether the table has a row for the Lease.
	Listed bool
	// ForElection is whether the Lease is for an election, and Elected whether it has been granted every object.
	ForElection, Elected bool
	// Leaving is whether the Lease takes no more work. Departing is whether it has asked to lose every partition.
	Leaving, Departing bool
	// Releasing is whether the table waits for this member's answer. Releasers counts the members that it waits for.
	Releasing bool
	Releasers int
	// Granted is what the member may work on. Held adds the partitions that still have work running.
	Granted, Held v1alpha1.PartitionSet
	// Lingering is the part of Granted that the table has taken away: see [Tracker.SetLingers].
	Lingering v1alpha1.PartitionSet
	// Pending is the part of Granted on which no work starts before [Tracker.Activate].
	Pending leasestate.Gain
	Answer  v1alpha1.Answer
	lease   *lease
}

// Snapshot returns the present state.
func (t *Tracker) Snapshot() Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := Snapshot{
		Changed: t.changed, Ring: t.ring, RingRead: t.ringRead, ShuttingDown: t.shuttingDown, Problem: t.problem,
		Running: len(t.running), revoked: t.revoked,
	}
	s.Notes = t.notes
	if l := t.lease; l != nil && l.Valid(time.Now()) {
		s.lease, s.LeaseName, s.Deadline, s.Leaving = l, l.name, l.Deadline(), l.Closed()
		s.Releasing, s.Releasers = !l.awaited.IsEmpty(), l.releasers
		s.Lingering, s.Departing = l.Granted().Intersection(l.awaited), t.departing
		s.Granted, s.Held, s.Pending, s.Answer = l.Granted(), l.Held(), l.Pending(), l.Answer()
		s.Listed, s.ForElection, s.Elected = l.listed, l.forElection, l.forElection && !s.Granted.IsEmpty()
	}
	s.InUse, s.AllInUse = s.Held, s.Elected
	for l := range t.busy {
		s.InUse, s.AllInUse = s.InUse.Union(l.Held()), s.AllInUse || l.forElection
	}
	return s
}

// Grants reports whether the objects of a partition are the member's. -1 stands for those that have none.
func (s Snapshot) Grants(partition int) bool { return s.Elected || s.Granted.Has(partition) }

// IsPending reports whether they are the member's, but are not activated yet.
func (s Snapshot) IsPending(partition int) bool {
	return s.Pending.Partitions.Has(partition) || (s.Elected && !s.Pending.Partitions.IsEmpty())
}

// Await returns the first Snapshot that meets a condition. If ctx ends first, it returns the last one and false.
func (t *Tracker) Await(ctx context.Context, condition func(Snapshot) bool) (Snapshot, bool) {
	for {
		s := t.Snapshot()
		if condition(s) {
			return s, true
		}
		select {
		case <-s.Changed:
		case <-ctx.Done():
			return s, false
		}
	}
}

// Activate lets work start on the partitions that were pending in s, which must have some. A caller
// that caches objects must have listed those partitions since it took s.
func (t *Tracker) Activate(s Snapshot) { t.update(func() { s.lease.Activate(s.Pending) }) }
