package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/plugin/balance"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/internal/text"
)

// change is a Ring and its members, before and after an edit.
type change struct {
	// before is nil for a new Ring. rules are those of the Ring after, and must have compiled without a problem.
	before *v1alpha1.Ring
	rules  *stamp.Rules

	membersBefore, members []cluster.Member
	// assumed is whether members are made up.
	assumed bool
	// objects is for dry runs. It is nil if there is no cluster.
	objects *objects.Client
	catalog *discover.Catalog
}

// preview counts the objects and shares them out.
func (ch change) preview(ctx context.Context, source scan.Source) (Ring, error) {
	ring := ch.rules.Ring
	table := finalTable(ring, ch.members, nil)
	c, err := ch.count(ctx, table, source)
	if err != nil {
		return Ring{}, err
	}
	layout := placement.Of(ring)
	var work map[int]float64
	if layout.BalanceBy == v1alpha1.BalanceByWork {
		work = ch.workAfter(c)
	}
	if layout.ByLoad() {
		table = finalTable(ring, ch.members, ch.loads(c, work))
		// Which objects get another shard label depends on the table, which in turn depended on the first count.
		if ch.rules.ShardLabel != "" && !ch.assumed {
			c, err = ch.count(ctx, table, source)
			if err != nil {
				return Ring{}, err
			}
		}
	}

	plan := c.plan
	plan.Exists, plan.BalanceBy = ch.before != nil, layout.BalanceBy
	plan.Unchanged = plan.Exists && equality.Semantic.DeepEqual(ch.before.Spec, ring.Spec)
	plan.HeaviestKeys, plan.Pins, plan.Pools = c.heaviestKeys(), ch.pins(c), balance.Pools(ring, ch.members)
	plan.Unassigned = v1alpha1.FirstPartitions(plan.Partitions).Union(finalLayout(ring).Pinned).
		Difference(table.Granted()).String()
	for _, row := range table.Rows {
		plan.Members = append(plan.Members, ch.describeMember(row, c, work))
	}
	plan.Warnings = slices.Concat(c.leftOutWarnings(ctx, source), ch.loadWarnings(layout, work), c.waits.warnings())
	return plan, ctx.Err()
}

// workAfter returns the work of each measured partition. Members do not report it by key, so an object that changes
// partition is taken to carry an equal part of its old partition's.
func (ch change) workAfter(c *counter) map[int]float64 {
	before := map[int]float64{}
	for _, m := range ch.membersBefore {
		maps.Copy(before, balance.Reported(m, v1alpha1.BalanceByWork))
	}
	objects, after := map[int]int{}, maps.Clone(before)
	for place, n := range c.byPlaceBefore {
		objects[place.Partition] += n
	}
	for move, n := range c.moves {
		if work, measured := before[move.from]; measured {
			part := work * float64(n) / float64(objects[move.from])
			after[move.from] -= part
			after[move.to] += part
		}
	}
	return after
}

// loads returns what the members would report. work is nil unless the Ring balances by it.
func (ch change) loads(c *counter, work map[int]float64) map[int]load.Amount {
	loads := map[int]load.Amount{}
	for p := range ch.rules.Keys.Valid.All() {
		if busy, measured := work[p]; measured || work == nil {
			loads[p] = load.Amount{Objects: int64(c.byPartition[p]), Busy: int64(busy)}
		}
	}
	return loads
}

func (ch change) describeMember(row table.Row, c *counter, work map[int]float64) Member {
	named := func(m cluster.Member) bool { return m.Name == row.Name }
	m := ch.members[slices.IndexFunc(ch.members, named)]
	member := Member{Name: m.Name, Pool: m.Pool, Weight: m.Weight, Share: Share{PartitionCount: row.Partitions.Len()}}
	for p := range row.Partitions.All() {
		member.Objects += c.byPartition[p]
	}
	member.Work = workOf(work, row.Partitions)
	if ch.assumed || len(ch.membersBefore) == 0 {
		return member
	}
	member.Before = &Share{}
	if at := slices.IndexFunc(ch.membersBefore, named); at >= 0 {
		was := ch.membersBefore[at]
		member.Before.PartitionCount = was.Partitions.Len()
		for place, n := range c.byPlaceBefore {
			if ch.rules.Members.Holds(was.Row, place) {
				member.Before.Objects += n
			}
		}
		if len(work) > 0 {
			member.Before.Work = workOf(balance.Reported(was, v1alpha1.BalanceByWork), was.Partitions)
		}
	}
	return member
}

// workOf returns nil if there are partitions and none of them has been measured.
func workOf(work map[int]float64, partitions v1alpha1.PartitionSet) *int {
	total, known := 0.0, len(work) > 0 && partitions.IsEmpty()
	for p := range partitions.All() {
		amount, measured := work[p]
		total, known = total+amount, known || measured
	}
	if !known {
		return nil
	}
	return new(balance.Round(total, v1alpha1.BalanceByWork))
}

// pins returns the keys that the edit pins, unpins or gives to another pool.
func (ch change) pins(c *counter) (pins []Pin) {
	before, after := poolsByKey(ch.before), poolsByKey(ch.rules.Ring)
	keys := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if before[key] != after[key] {
			pins = append(pins, Pin{
				Key: Key{key, ch.rules.Keys.PartitionOf(key), c.byKey[key]}, Pool: after[key], PoolBefore: before[key],
			})
		}
	}
	return pins
}

func poolsByKey(ring *v1alpha1.Ring) map[string]string {
	pools := map[string]string{}
	if ring != nil {
		for _, pool := range balance.Pools(ring, nil) {
			for _, key := range pool.Keys {
				pools[key] = pool.Name
			}
		}
	}
	return pools
}

func (ch change) loadWarnings(layout placement.Layout, work map[int]float64) (warnings []string) {
	var silent []string
	for _, m := range ch.members {
		if layout.ByLoad() && reportsNothing(ch.rules.Ring, m) {
			silent = append(silent, m.Name)
		}
		if m.Pool != "" && !slices.ContainsFunc(layout.Pools, func(pool placement.Pool) bool { return pool.Name == m.Pool }) {
			warnings = append(warnings, fmt.Sprintf("%s names the pool %s, which the Ring would not have.", m.Name, m.Pool))
		}
	}
	if work != nil && len(work) == 0 {
		return append(warnings, "No member reports its work, so the balance is by partitions.")
	}
	if unmeasured := ch.unmeasured(); work != nil && unmeasured > 0 {
		warnings = append(warnings,
			fmt.Sprintf("The work of %s is left out, since it is not measured just after a move. Run this again in a few "+
				"seconds.",
				text.Count(unmeasured, "partition")))
	}
	if len(silent) > 0 {
		warnings = append(warnings, "These members report no load, so they count as average: "+
			text.Enumerate(silent, namedKeys))
	}
	return warnings
}

// unmeasured counts the partitions that their members' reports of work lack.
func (ch change) unmeasured() (count int) {
	for _, m := range ch.membersBefore {
		if work := balance.Reported(m, v1alpha1.BalanceByWork); work != nil {
			count += m.Partitions.Len() - len(work)
		}
	}
	return count
}

// assumeMembers makes up members outside the pools, and one for each pool.
func assumeMembers(ring *v1alpha1.Ring, count int) (members []cluster.Member) {
	count = cmp.Or(count, DefaultMembers)
	for i := range count {
		members = append(members, cluster.Member{
			Row: table.Row{Name: fmt.Sprintf("member-%0*d", len(fmt.Sprint(count)), i+1)}, State: cluster.Unknown,
		})
	}
	for _, pool := range placement.Of(ring).Pools {
		members = append(members, cluster.Member{
			Row: table.Row{Name: "member-of-" + pool.Name}, State: cluster.Unknown, Pool: pool.Name,
		})
	}
	return members
}
