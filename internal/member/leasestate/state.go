// Package leasestate decides a member's side of the Lease protocol: what it may work on, and what
// it tells the coordinator. It does no I/O and reads no clock, so the protocol can be simulated.
package leasestate

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

type set = v1alpha1.PartitionSet

// State is what a member may do under one Lease. It is not safe for concurrent use.
type State struct {
	ring     types.UID
	validFor time.Duration
	deadline time.Time
	expired  bool
	closed   bool

	epoch int64
	// granted is what the table allows; active is the part of it that the caches have caught up with.
	granted, active set
	// tables counts the calls of Apply, and grantedAt has that count for when each partition was last gained.
	tables    int
	grantedAt [v1alpha1.MaxPartitions]int
	running   map[int]int
}

// New returns the state of a new Lease. sent is when the request that created it was sent.
func New(ring types.UID, leaseDuration time.Duration, sent time.Time) *State {
	// The margin lets a request that is already on its way land before the coordinator can fence.
	validFor := leaseDuration * 4 / 5
	return &State{ring: ring, validFor: validFor, deadline: sent.Add(validFor), running: map[int]int{}}
}

// Renewed records a renewal that succeeded. The deadline counts from when it was sent, because the
// coordinator cannot have seen it any earlier. A Lease that has expired stays expired.
func (s *State) Renewed(sent, now time.Time) {
	if s.Valid(now) {
		s.deadline = sent.Add(s.validFor)
	}
}

// Deadline is when the Lease expires for the member, unless it is renewed.
func (s *State) Deadline() time.Time { return s.deadline }

// Valid reports whether the member may still write. Once false, it stays so.
func (s *State) Valid(now time.Time) bool {
	if !now.Before(s.deadline) {
		s.Expire()
	}
	return !s.expired
}

// Expire makes the Lease invalid at once, as when it turns out to be fenced or gone.
func (s *State) Expire() {
	s.Close()
	s.expired = true
}

// Close gives up every partition, whatever later tables say. Running work may finish.
func (s *State) Close() { s.closed, s.granted, s.active = true, set{}, set{} }

// Closed reports whether every partition has been given up for good.
func (s *State) Closed() bool { return s.closed }

// Apply acts on a table that grants this member those partitions. Tables must come in the order in
// which they were written; skipping some is safe. One that is older than the last has been put back, and grants
// nothing. The answer keeps its later epoch, which tells the coordinator so.
func (s *State) Apply(epoch int64, grant set) {
	if s.closed || epoch < s.epoch {
		grant = set{}
	}
	epoch = max(epoch, s.epoch)
	s.tables++
	for p := range grant.Difference(s.granted).All() {
		s.grantedAt[p] = s.tables
	}
	s.epoch, s.granted, s.active = epoch, grant, s.active.Intersection(grant)
}

// Gain is a set of granted partitions that the caches have to catch up with.
type Gain struct {
	Partitions set
	asOf       int
}

// Pending returns what is granted but not active. The caches must list it after this call.
func (s *State) Pending() Gain {
	return Gain{Partitions: s.granted.Difference(s.active), asOf: s.tables}
}

// Activate allows work on a Gain that the caches have caught up with. A partition that was lost and
// granted again in the meantime needs another read.
func (s *State) Activate(gain Gain) {
	for p := range gain.Partitions.Intersection(s.granted).All() {
		if s.grantedAt[p] <= gain.asOf {
			s.active.Insert(p)
		}
	}
}

// Active returns the partitions on which work may start.
func (s *State) Active() v1alpha1.PartitionSet { return s.active }

// Deactivate lets no more work start on some partitions.
func (s *State) Deactivate(partitions set) { s.active = s.active.Difference(partitions) }

// Granted returns the partitions that the table allows.
func (s *State) Granted() v1alpha1.PartitionSet { return s.granted }

// Begin reports whether work on a partition may start. If so, End must follow.
func (s *State) Begin(partition int, now time.Time) bool {
	if !s.Valid(now) || !s.active.Has(partition) {
		return false
	}
	s.running[partition]++
	return true
}

// Extend records more work on a partition that already has some running. End must follow.
func (s *State) Extend(partition int) { s.running[partition]++ }

// End records that work on a partition has returned.
func (s *State) End(partition int) {
	s.running[partition]--
	if s.running[partition] == 0 {
		delete(s.running, partition)
	}
}

// Held returns the partitions that are granted or still have work running.
func (s *State) Held() v1alpha1.PartitionSet {
	held := s.granted
	for p := range s.running {
		held.Insert(p)
	}
	return held
}

// Answer returns what the Lease should say.
func (s *State) Answer() v1alpha1.Answer {
	if s.epoch == 0 {
		return v1alpha1.Answer{}
	}
	return v1alpha1.Answer{RingUID: s.ring, Epoch: s.epoch, Held: s.Held()}
}
