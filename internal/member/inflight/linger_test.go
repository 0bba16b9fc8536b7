package inflight

import (
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
)

// ringTaking returns a later table, which waits for the Lease "first" to release those partitions.
func ringTaking(partitions string) *v1alpha1.Ring {
	ring := ringGranting("first", "")
	ring.Status.Epoch = 2
	ring.Status.Members[0].Releasing = partitions
	ring.Status.Members = append(ring.Status.Members, v1alpha1.MemberStatus{LeaseUID: "other"})
	return ring
}

func TestALingeringPartitionIsServedAndHeldUntilItIsLetGo(t *testing.T) {
	withTracker(t, func(t *testing.T, tracker *Tracker) {
		tracker.SetLingers(true)
		ctx, end := mustBegin(t, tracker)
		defer end()
		// The member never had partition 2.
		tracker.SetRing(ringTaking("0-2"))
		advance(2 * gracePeriod)
		if s := tracker.Snapshot(); s.Lingering.String() != "0-1" || s.Answer.Held.String() != "0-1" || ctx.Err() != nil {
			t.Fatalf("%q linger, %q are held, and the work has the error %v", s.Lingering, s.Answer.Held, ctx.Err())
		}
		tracker.LetGo(v1alpha1.FirstPartitions(1))
		tracker.SetRing(ringTaking("0-2"))
		if held := tracker.Snapshot().Answer.Held; mayBegin(tracker, 0, "5") || !mayBegin(tracker, 1, "5") || held.Has(0) {
			t.Errorf("want work in partition 1 alone; the answer holds %q", held)
		}
	})
}

func TestWhatEndsLingering(t *testing.T) {
	for name, event := range map[string]func(*Tracker){
		"a problem":      func(tracker *Tracker) { tracker.SetProblem(request.Problem{Sentence: "It cannot list"}) },
		"a fence":        func(tracker *Tracker) { tracker.SetRing(ringGranting("other", "0-1")) },
		"expiry":         func(*Tracker) { advance(validFor) },
		"a shutdown":     (*Tracker).ShutDown,
		"the Ring's end": func(tracker *Tracker) { tracker.SetRing(nil) },
		"the heir's departure": func(tracker *Tracker) {
			ring := ringTaking("0-1")
			ring.Status.Members[1].Releasing = "2"
			tracker.SetRing(ring)
		},
		"a table that is put back": func(tracker *Tracker) {
			earlier := ringTaking("0-1")
			earlier.Status.Epoch = 1
			tracker.SetRing(earlier)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withTracker(t, func(t *testing.T, tracker *Tracker) {
				tracker.SetLingers(true)
				tracker.SetRing(ringTaking("0-1"))
				if !mayBegin(tracker, 1, "5") {
					t.Fatal("the partition does not linger")
				}
				event(tracker)
				if mayBegin(tracker, 1, "5") {
					t.Error("it still lingers")
				}
			})
		})
	}
}

func TestOnlyAMemberThatLingersAndHasAnHeirDeparts(t *testing.T) {
	withTracker(t, func(t *testing.T, tracker *Tracker) {
		tracker.SetLingers(true)
		alone := tracker.Depart()
		tracker.SetRing(ringTaking(""))
		withHeir := tracker.Depart()
		tracker.SetLingers(false)
		if small := tracker.Depart(); alone || !withHeir || small {
			t.Errorf("departs alone: %t, with an heir: %t, without lingering: %t", alone, withHeir, small)
		}
	})
}
