package leasestate_test

import (
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/leasestate"
)

var start = time.Unix(1000, 0)

func TestTimeCountsFromWhenARenewalWasSent(t *testing.T) {
	state := leasestate.New("ring", 10*time.Second, start)
	state.Renewed(start.Add(time.Second), start.Add(7*time.Second))
	if !state.Valid(start.Add(8900*time.Millisecond)) || state.Valid(start.Add(9*time.Second)) {
		t.Errorf("runs out at %s, want 9s", state.Deadline().Sub(start))
	}
}

func TestALateReplyDoesNotReviveAnExpiredLease(t *testing.T) {
	state := leasestate.New("ring", 10*time.Second, start)
	state.Renewed(start.Add(7*time.Second), start.Add(9*time.Second))
	if state.Valid(start.Add(9 * time.Second)) {
		t.Error("valid again after running out")
	}
}

func TestARegrantedPartitionNeedsAnotherRead(t *testing.T) {
	state := leasestate.New("ring", 10*time.Second, start)
	state.Apply(1, v1alpha1.FirstPartitions(2))
	read := state.Pending()
	if state.Begin(0, start) {
		t.Error("work began before the caches had the partition")
	}
	state.Apply(2, v1alpha1.FirstPartitions(1))
	state.Apply(3, v1alpha1.FirstPartitions(2))
	state.Activate(read)
	if !state.Begin(0, start) || state.Begin(1, start) {
		t.Errorf("pending is %q, want 1", state.Pending().Partitions)
	}
}

func TestRunningWorkIsHeldUntilItEnds(t *testing.T) {
	state := leasestate.New("ring", 10*time.Second, start)
	state.Apply(1, v1alpha1.FirstPartitions(4))
	state.Activate(state.Pending())
	state.Begin(3, start)
	state.Apply(2, v1alpha1.FirstPartitions(1))
	if answer := state.Answer(); answer.Epoch != 2 || answer.Held.String() != "0,3" || state.Begin(3, start) {
		t.Errorf("answers %d with %q, want 2 with 0,3 and no new work on 3", answer.Epoch, answer.Held)
	}
	state.End(3)
	if state.Answer().Held.String() != "0" {
		t.Errorf("holds %q, want 0", state.Answer().Held)
	}
}
