package plan

import (
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
)

const (
	// The planner moves nothing until it has seen a load in two rounds, so fewer rounds without a move prove nothing.
	quietRounds = 3
	maxRounds   = 100
)

// finalTable runs the server's planner until it stops moving partitions. It assumes that every member stays and
// serves, and that the loads, which may be nil, do not change.
func finalTable(ring *v1alpha1.Ring, members []cluster.Member, loads map[int]load.Amount) table.Table {
	state := balance.State{
		Now: time.Unix(0, 0), Partitions: int(ring.Spec.Partitions), Layout: finalLayout(ring),
		Table: table.Read(&ring.Status), FirstEpoch: 1, NoAnswers: true,
	}
	state.Table.Rows = slices.DeleteFunc(state.Table.Rows, func(row table.Row) bool {
		return !slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Name == row.Name })
	})
	for round, quiet := 0, 0; round < maxRounds && quiet < quietRounds; round++ {
		state.Now, state.Leases = state.Now.Add(state.Layout.Interval), nil
		for _, m := range members {
			lease := balance.Lease{
				Name: m.Name, KnownByName: true, Duration: time.Minute, UnchangedSince: state.Now, Pool: m.Pool, Weight: m.Weight,
			}
			if m.Cordoned && !state.Layout.IsCordoned(m.Name, "") {
				state.Layout.Cordoned = append(state.Layout.Cordoned, m.Name)
			}
			if loads != nil && !reportsNothing(ring, m) {
				lease.Load = &load.Report{Partitions: loads}
			}
			state.Leases = append(state.Leases, lease)
		}
		next := balance.Next(state)
		quiet++
		if next.Table.Epoch != state.Table.Epoch {
			quiet = 0
		}
		state.Table, state.History = next.Table, next.History
	}
	return state.Table
}

// finalLayout leaves out the partitions of keys that are no longer pinned, which go once their objects have moved.
func finalLayout(ring *v1alpha1.Ring) placement.Layout {
	layout := placement.Of(ring)
	var pooled v1alpha1.PartitionSet
	for _, pool := range layout.Pools {
		pooled = pooled.Union(pool.Partitions)
	}
	layout.Pinned = layout.Pinned.Intersection(pooled)
	return layout
}

// reportsNothing reports whether a member's Lease was read and has no load. The server itself counts for Named shards.
func reportsNothing(ring *v1alpha1.Ring, m cluster.Member) bool {
	return m.Load == nil && m.State != cluster.Unknown && membership.Of(ring).AnswersTables
}
