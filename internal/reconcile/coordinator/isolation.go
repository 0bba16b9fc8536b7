package coordinator

import (
	"fmt"
	"strings"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/isolate"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/text"
)

// isolate judges the members' deaths and failures, and puts the result into the state that the table is planned from.
// Only members of the Lease protocol that run a user's code are judged.
func (r *reconciler) isolate(ring *v1alpha1.Ring, state *balance.State) isolate.Verdict {
	if !membership.Of(ring).NeedsRole() || state.Closing {
		return isolate.Verdict{}
	}
	verdict := isolate.Judge(isolate.State{
		Now: state.Now, Table: state.Table, Leases: state.Leases, Suspects: ring.Status.Suspects,
		Released: strings.Split(ring.Annotations[v1alpha1.AnnotationReleased], ","), Memory: r.memories.Get(ring.Name),
	})
	verdict.Apply(state)
	return verdict
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// describeWithheld is empty if no partition is.
func describeWithheld(ring *v1alpha1.Ring, verdict isolate.Verdict) string {
	var clauses []string
	quarantined := ring.Status.QuarantinedPartitions()
	if !quarantined.IsEmpty() {
		clauses = append(clauses, fmt.Sprintf("Nobody gets the partitions in quarantine, which are %s", quarantined))
	}
	if waiting := verdict.Withheld.Difference(quarantined); !waiting.IsEmpty() {
		clauses = append(clauses, fmt.Sprintf("Each holder of some partitions has died soon after taking them up, so they "+
			"are being tried a few at a time, and %d wait for their turn", waiting.Len()))
	}
	return strings.Join(clauses, ". ")
}

func describeFailing(verdict isolate.Verdict) string {
	return "Nearly every reconcile fails on " + text.Enumerate(verdict.Failing, namesInMessage) +
		". A share moves only once another member is seen to do better"
}
