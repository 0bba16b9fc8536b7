// Package tenure is a member's side of the Lease protocol: what it may work on, and what it tells
// the coordinator. It does no I/O and reads no clock.
package tenure

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

type set = v1alpha1.PartitionSet

// Tenure is the life of one Lease. It is not safe for concurrent use.
type Tenure struct {
	ring     types.UID
	term     time.Duration
	deadline time.Time
	expired  bool
	closed   bool

	epoch int64
	// granted is what the table allows; active is the part of it that the caches have caught up with.
	granted, active set
	// grants counts tables, and grantedAt says in which each partition was last gained.
	grants    int
	grantedAt [v1alpha1.MaxPartitions]int
	running   map[int]int
}

// New begins a tenure in a Ring, whose Lease was created by a request sent at that time.
func New(ring types.UID, leaseDuration time.Duration, sent time.Time) *Tenure {
	// The margin lets a request that is already on its way land before the coordinator can fence.
	t := &Tenure{ring: ring, term: leaseDuration * 4 / 5, running: map[int]int{}}
	t.deadline = sent.Add(t.term)
	return t
}

// Renewed records a renewal that succeeded. What counts is when it was sent: the coordinator cannot
// have seen it any earlier. It does not revive a tenure that has run out.
func (t *Tenure) Renewed(sent, now time.Time) {
	if t.Valid(now) {
		t.deadline = sent.Add(t.term)
	}
}

// Deadline is when the tenure runs out unless it is renewed.
func (t *Tenure) Deadline() time.Time { return t.deadline }

// Valid reports whether the member may still write. Once false, it stays so.
func (t *Tenure) Valid(now time.Time) bool {
	if !now.Before(t.deadline) {
		t.Expire()
	}
	return !t.expired
}

// Expire ends the tenure at once, as when the Lease turns out to be fenced or gone.
func (t *Tenure) Expire() {
	t.Close()
	t.expired = true
}

// Close gives up every partition, whatever later tables say. Running work may finish.
func (t *Tenure) Close() { t.closed, t.granted, t.active = true, set{}, set{} }

// Closed reports whether the tenure takes no more work.
func (t *Tenure) Closed() bool { return t.closed }

// Apply acts on a table that grants this member those partitions. Tables must come in the order in
// which they were written; skipping some is safe.
func (t *Tenure) Apply(epoch int64, grant set) {
	if t.closed {
		grant = set{}
	}
	t.grants++
	for p := range grant.Difference(t.granted).All() {
		t.grantedAt[p] = t.grants
	}
	t.epoch, t.granted, t.active = epoch, grant, t.active.Intersection(grant)
}

// Gain is a set of granted partitions that the caches have to catch up with.
type Gain struct {
	Partitions set
	asOf       int
}

// Pending returns what is granted but not active. The reads for it must be made afterwards.
func (t *Tenure) Pending() Gain {
	return Gain{Partitions: t.granted.Difference(t.active), asOf: t.grants}
}

// Activate allows work on a Gain that the caches have caught up with. A partition that was lost and
// granted again in the meantime needs another read.
func (t *Tenure) Activate(gain Gain) {
	for p := range gain.Partitions.Intersection(t.granted).All() {
		if t.grantedAt[p] <= gain.asOf {
			t.active.Insert(p)
		}
	}
}

// Granted returns the partitions that the table allows.
func (t *Tenure) Granted() v1alpha1.PartitionSet { return t.granted }

// Begin reports whether work on a partition may start. If so, End must follow.
func (t *Tenure) Begin(partition int, now time.Time) bool {
	if !t.Valid(now) || !t.active.Has(partition) {
		return false
	}
	t.running[partition]++
	return true
}

// End records that work on a partition has returned.
func (t *Tenure) End(partition int) {
	if t.running[partition]--; t.running[partition] == 0 {
		delete(t.running, partition)
	}
}

// Held returns the partitions that are granted or still have work running.
func (t *Tenure) Held() v1alpha1.PartitionSet {
	held := t.granted
	for p := range t.running {
		held.Insert(p)
	}
	return held
}

// Answer returns what the Lease should say.
func (t *Tenure) Answer() v1alpha1.Answer {
	if t.epoch == 0 {
		return v1alpha1.Answer{}
	}
	return v1alpha1.Answer{RingUID: t.ring, Epoch: t.epoch, Held: t.Held()}
}
