package inflight

import (
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

// revocations say when each partition was last taken from a member. No two of them share a partition.
type revocations []revocation

type revocation struct {
	partitions  v1alpha1.PartitionSet
	ringVersion string
}

// next returns the revocations after a change of the Ring, and leaves r as it is.
func (r revocations) next(before, after *v1alpha1.Ring) revocations {
	if before == nil || after == nil || before.UID != after.UID {
		return nil
	}
	if before.Status.Epoch == after.Status.Epoch {
		return r
	}
	var taken v1alpha1.PartitionSet
	current := table.Read(&after.Status)
	for _, row := range table.Read(&before.Status).Rows {
		taken = taken.Union(row.Partitions.Difference(current.RowOf(row.LeaseUID).Partitions))
	}
	next := revocations{{taken, after.ResourceVersion}}
	for _, earlier := range r {
		next = append(next, revocation{earlier.partitions.Difference(taken), earlier.ringVersion})
	}
	return slices.DeleteFunc(next, func(r revocation) bool { return r.partitions.IsEmpty() })
}

// RevokedAt returns the resourceVersion of the Ring that last took a partition from a member, or nothing if none was
// seen to.
func (s Snapshot) RevokedAt(partition int) string {
	for _, r := range s.revoked {
		if r.partitions.Has(partition) {
			return r.ringVersion
		}
	}
	return ""
}
