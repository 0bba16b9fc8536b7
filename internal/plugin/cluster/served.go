package cluster

import (
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/table"
)

// UnservedStep says what to do about a member that is not working on its partitions.
const UnservedStep = "Read that member's log: its lists may be slow or hang, or its watch of the Ring may be stuck. " +
	"Restart it to move the partitions."

// answersOverdue reports whether the members have had time to answer a Ring's table. One read cannot time that, so it
// goes by the server's verdict, or by the last write of the status, which is no older than the table.
func answersOverdue(ring *v1alpha1.Ring, now time.Time) bool {
	if ringstatus.Reason(ring, v1alpha1.ConditionAssigned) == v1alpha1.ReasonNotServed {
		return true
	}
	for _, entry := range ring.ManagedFields {
		if entry.Subresource == "status" && entry.Time != nil && now.Sub(entry.Time.Time) < table.Patience {
			return false
		}
	}
	return true
}
