package tenure_test

import (
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/tenure"
)

var start = time.Unix(1000, 0)

func TestTimeCountsFromWhenARenewalWasSent(t *testing.T) {
	own := tenure.New("ring", 10*time.Second, start)
	own.Renewed(start.Add(time.Second), start.Add(7*time.Second))
	if !own.Valid(start.Add(8900*time.Millisecond)) || own.Valid(start.Add(9*time.Second)) {
		t.Errorf("runs out at %s, want 9s", own.Deadline().Sub(start))
	}
}

func TestALateReplyDoesNotReviveATenure(t *testing.T) {
	own := tenure.New("ring", 10*time.Second, start)
	own.Renewed(start.Add(7*time.Second), start.Add(9*time.Second))
	if own.Valid(start.Add(9 * time.Second)) {
		t.Error("valid again after running out")
	}
}

func TestARegrantedPartitionNeedsAnotherRead(t *testing.T) {
	own := tenure.New("ring", 10*time.Second, start)
	own.Apply(1, v1alpha1.FirstPartitions(2))
	read := own.Pending()
	if own.Begin(0, start) {
		t.Error("work began before the caches had the partition")
	}
	own.Apply(2, v1alpha1.FirstPartitions(1))
	own.Apply(3, v1alpha1.FirstPartitions(2))
	own.Activate(read)
	if !own.Begin(0, start) || own.Begin(1, start) {
		t.Errorf("pending is %q, want 1", own.Pending().Partitions)
	}
}

func TestRunningWorkIsHeldUntilItEnds(t *testing.T) {
	own := tenure.New("ring", 10*time.Second, start)
	own.Apply(1, v1alpha1.FirstPartitions(4))
	own.Activate(own.Pending())
	own.Begin(3, start)
	own.Apply(2, v1alpha1.FirstPartitions(1))
	if answer := own.Answer(); answer.Epoch != 2 || answer.Held.String() != "0,3" || own.Begin(3, start) {
		t.Errorf("answers %d with %q, want 2 with 0,3 and no new work on 3", answer.Epoch, answer.Held)
	}
	if own.End(3); own.Answer().Held.String() != "0" {
		t.Errorf("holds %q, want 0", own.Answer().Held)
	}
}
