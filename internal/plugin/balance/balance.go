// Package balance describes a Ring's pools and its members' loads, for status and plan. It does no I/O.
package balance

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/text"
)

// Pool is one of a Ring's pools.
type Pool struct {
	Name           string   `json:"name"`
	Partitions     string   `json:"partitions"`
	PartitionCount int      `json:"partitionCount"`
	Keys           []string `json:"keys,omitempty"`
	Members        []string `json:"members,omitempty"`
	// Waits is whether its partitions stay unassigned while it has no member.
	Waits bool `json:"waits,omitempty"`
	// stranded is whether a member that has stopped still holds some of them.
	stranded bool
}

// Pools returns a Ring's pools, in the order of their names.
func Pools(ring *v1alpha1.Ring, members []cluster.Member) (pools []Pool) {
	for _, laidOut := range placement.Of(ring).Pools {
		specs := ring.Spec.Placement.Pools
		pool := Pool{
			Name: laidOut.Name, Partitions: laidOut.Partitions.String(), PartitionCount: laidOut.Partitions.Len(),
			Waits: laidOut.Waits,
		}
		pool.Keys = specs[slices.IndexFunc(specs, func(spec v1alpha1.Pool) bool { return spec.Name == pool.Name })].Keys
		for _, m := range members {
			if m.Pool == pool.Name && !m.State.Dead() && !m.Cordoned {
				pool.Members = append(pool.Members, m.Name)
			}
			pool.stranded = pool.stranded || m.State.Dead() && !m.Partitions.Intersection(laidOut.Partitions).IsEmpty()
		}
		pools = append(pools, pool)
	}
	return pools
}

// PrintPools adds a table of the pools, unless there are none.
func PrintPools(page *display.Page, pools []Pool) {
	if len(pools) == 0 {
		return
	}
	rows := []display.Row{display.Cells(display.Strong, "POOL", "MEMBERS", "PARTITIONS")}
	for _, pool := range pools {
		tone, members := display.Plain, fmt.Sprint(len(pool.Members))
		if len(pool.Members) == 0 && (pool.Waits || pool.stranded) {
			tone, members = display.Bad, "none: it waits"
		} else if len(pool.Members) == 0 {
			tone, members = display.Caution, "none: others serve it"
		}
		rows = append(rows, display.Cells(tone, pool.Name, members,
			fmt.Sprintf("%d (%s)", pool.PartitionCount, text.Enumerate(strings.Split(pool.Partitions, ","), 3))))
	}
	display.AddColumn(rows, "KEYS", pools, func(pool Pool) string { return text.Clip(text.Enumerate(pool.Keys, 2), 30) })
	page.Gap()
	page.Linef(display.Plain, "Pools:")
	page.Table(rows...)
}

// Reported returns the load of each partition that its holder has measured. Work is in microseconds a second.
func Reported(m cluster.Member, measure v1alpha1.BalanceMeasure) map[int]float64 {
	if m.Load == nil {
		return nil
	}
	return m.Load.Over(m.Partitions, measure)
}

// Round returns a load as the plugin shows it: in objects, or in milliseconds of work a second.
func Round(amount float64, measure v1alpha1.BalanceMeasure) int {
	if measure == v1alpha1.BalanceByWork {
		amount *= 1000.0 / load.Worker
	}
	return int(math.Round(amount))
}

// Weight returns a weight for a column that is left out unless some member has another than the default.
func Weight(weight int) string {
	if weight <= 1 {
		return ""
	}
	return fmt.Sprint(weight)
}
