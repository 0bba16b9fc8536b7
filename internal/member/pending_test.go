package member

import (
	"context"
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

func TestAnOrdinaryGainCostsOnlyItsAnswer(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		f.opts.LeaseDuration = 5 * time.Minute // No renewal falls within the test.
		f.join()
		writes := 0
		for range 10 {
			f.intercept <- func(_ context.Context, write func() error) error {
				writes++
				return write()
			}
		}
		f.setTable(1, "0-5", "")
		advance(table.Patience - time.Millisecond)
		f.Tracker.Activate(f.Tracker.Snapshot())
		advance(time.Minute)
		if writes != 1 {
			t.Errorf("the Lease was written %d times", writes)
		}
	})
}

func TestPartitionsThatStayPendingAreNamedUntilWorkBegins(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		f.opts.LeaseDuration = 5 * time.Minute
		name := f.join()
		f.setTable(1, "0-1", "")
		f.Tracker.Activate(f.Tracker.Snapshot())
		f.setTable(2, "0-5", "")
		advance(table.Patience + answerDelay)
		if got := f.get(name).Annotations[v1alpha1.AnnotationPending]; got != "2-5" {
			t.Errorf("%q are pending, want 2-5", got)
		}
		f.Tracker.Activate(f.Tracker.Snapshot())
		advance(answerDelay)
		if got, ok := f.get(name).Annotations[v1alpha1.AnnotationPending]; ok {
			t.Errorf("%q are still pending", got)
		}
	})
}
