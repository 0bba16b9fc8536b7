package coordinator

import (
	"slices"

	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/metrics"
)

// export sets the metrics of a table that has been written.
func (r *reconciler) export(ring string, p pass) {
	leases := make(map[string]balance.Lease, len(p.state.Leases))
	for _, lease := range p.state.Leases {
		leases[lease.Name] = lease
	}
	unassigned := p.unassigned()
	unserved, notServing := unassigned, len(p.plan.NotServing)+len(p.plan.Unfenced)+len(p.shards.Down)
	members := make([]metrics.Member, len(p.plan.Table.Rows))
	for i, row := range p.plan.Table.Rows {
		lease := leases[row.Name]
		m := metrics.Member{
			Name: row.Name, Partitions: row.Partitions.Len(), Unserved: p.service.unserved[row.Name].Len(), Load: lease.Load,
		}
		if !lease.Serving() || slices.Contains(p.shards.Down, row.Name) || slices.Contains(p.plan.Unfenced, row.Name) {
			m.Unserved = m.Partitions
		} else if m.Unserved > 0 && lease.NotServing == "" {
			notServing++
		}
		members[i], unserved = m, unserved+m.Unserved
	}
	metrics.SetMembers(ring, members)
	metrics.Members.WithLabelValues(ring).Set(float64(len(members)))
	metrics.MembersNotServing.WithLabelValues(ring).Set(float64(notServing))
	metrics.Partitions.WithLabelValues(ring).Set(float64(p.state.All().Len()))
	metrics.UnassignedPartitions.WithLabelValues(ring).Set(float64(unassigned))
	metrics.UnservedPartitions.WithLabelValues(ring).Set(float64(unserved))
	metrics.Fences.WithLabelValues(ring).Add(0) // So that the first fence shows as an increase.
	r.handovers.observe(ring, unassigned > p.state.Withheld.Len(), len(members) > 0 && len(p.plan.EmptyPools) == 0)
	exportBalance(ring, p.plan.Balance)
}
