package ringstatus

import (
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// UnstampingDelay returns for how much longer, at most, the stamps of a deleted Ring must stay. To a member that is
// still working, an object that loses its label looks deleted.
func UnstampingDelay(ring *v1alpha1.Ring, now time.Time) time.Duration {
	holds := func(m v1alpha1.MemberStatus) bool { return m.Partitions+m.Releasing != "" }
	if ring.DeletionTimestamp == nil || ring.Spec.Members.Type != v1alpha1.MembersLeases ||
		!slices.ContainsFunc(ring.Status.Members, holds) {
		return 0
	}
	return max(ring.DeletionTimestamp.Add(ring.Spec.Members.MoveTimeoutOrDefault()).Sub(now), 0)
}
