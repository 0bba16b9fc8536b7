// Package balance decides which member holds which partition. It does no I/O and reads no clock.
//
// Weights.Target says where the partitions should end up. Next has package table take a safe step towards that.
package balance

import (
	"cmp"
	"maps"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

type set = v1alpha1.PartitionSet

// With these limits, the total cost of 1,024 partitions times the total capacity of 1,024 members
// fits in an int64. A larger value counts as the limit.
const (
	maxCapacity = 10_000
	maxCost     = 100_000_000
)

// leastSlack is a cost. It is for light partitions, which cost 1 each, and may be too few to be shared at all evenly.
const leastSlack = 16

// Weights say how much each member can carry and how much each partition costs. A value that is
// missing or below 1 counts as 1, so the zero Weights share the partitions evenly.
type Weights struct {
	// Capacities are by member name. A member's share of the total cost is in proportion to its capacity.
	Capacities map[string]int64
	// Costs are by partition. A member's load is the sum of its partitions' costs.
	Costs map[int]int64
}

// Target shares the partitions among the members of current, which maps each to what it holds now.
//
// Each member's load ends within the largest cost of its share, and no move of one partition would
// bring the loads closer to the shares. The target of a target is therefore the same target. With the
// zero Weights, loads differ by at most one, and no other even sharing moves fewer partitions.
func (w Weights) Target(partitions int, current map[string]v1alpha1.PartitionSet) map[string]v1alpha1.PartitionSet {
	return w.share(v1alpha1.FirstPartitions(partitions), current, true)
}

// share gives each of the partitions to one member of current. Unless rebalance is set, it only hands
// out those that no member holds. Partitions of equal cost are interchangeable, so it first decides
// which costs each member carries, and only then picks the partitions.
func (w Weights) share(partitions set, current map[string]set, rebalance bool) map[string]set {
	if len(current) == 0 {
		return nil
	}
	b := newBalancer(w, partitions, current)
	if rebalance {
		// Ties go to the members that hold the most beyond their share, since each such tie saves a move.
		surplus := func(m *member) int64 { return b.load(m.holds) + m.excess }
		slices.SortStableFunc(b.members, func(x, y *member) int { return cmp.Compare(surplus(y), surplus(x)) })
	}
	b.place(partitions)
	if rebalance {
		b.rebalance()
	}
	return b.pick(partitions)
}

// inherit hands out the partitions that no member holds, and moves no others. The heirs get them until each is as
// full as the fullest member. The rest go to the emptiest, so that one heir is not buried under what many members
// leave.
func (w Weights) inherit(partitions set, current map[string]set, heirs map[string]bool) map[string]set {
	b := newBalancer(w, partitions, current)
	others := slices.DeleteFunc(slices.Clone(b.members), func(m *member) bool { return heirs[m.name] })
	b.heirs = slices.DeleteFunc(b.members, func(m *member) bool { return !heirs[m.name] })
	b.members = slices.Concat(b.heirs, others)
	if w.Costs != nil {
		// Shares by load are only roughly even, and an heir must have room for all of the largest, or some of it would move
		// twice.
		b.slack = max(b.load(partitions)/int64(3*len(current)), leastSlack*b.unit)
	}
	b.place(partitions)
	return b.pick(partitions)
}

// balancer works out one target. It multiplies every cost by the total capacity, which makes every
// share a whole number and so keeps rounding out of the comparisons.
type balancer struct {
	costs   [v1alpha1.MaxPartitions]int64
	unit    int64     // what a cost of 1 has become
	members []*member // in the order in which they win ties
	heirs   []*member // the members that are filled first
	slack   int64     // how much fuller than the fullest an heir may get
}

type member struct {
	name   string
	holds  set
	costs  []int64 // of the partitions that the member is to get, in rising order
	excess int64   // the sum of costs, less the member's share
}

func newBalancer(w Weights, partitions set, current map[string]set) *balancer {
	capacity := func(name string) int64 { return min(max(w.Capacities[name], 1), maxCapacity) }
	var totalCapacity int64
	for name := range current {
		totalCapacity += capacity(name)
	}
	b, priced := &balancer{unit: totalCapacity}, partitions
	for _, holds := range current {
		priced = priced.Union(holds)
	}
	for p := range priced.All() {
		b.costs[p] = min(max(w.Costs[p], 1), maxCost) * totalCapacity
	}
	perCapacity := b.load(partitions) / totalCapacity
	for _, name := range slices.Sorted(maps.Keys(current)) {
		b.members = append(b.members, &member{name: name, holds: current[name], excess: -perCapacity * capacity(name)})
	}
	return b
}

func (b *balancer) load(partitions set) (sum int64) {
	for p := range partitions.All() {
		sum += b.costs[p]
	}
	return sum
}

// place counts each partition for its holder. Those with no holder go to the emptiest member, the
// costliest first, so that the cheap ones can even out what is left.
func (b *balancer) place(free set) {
	for _, m := range b.members {
		for p := range m.holds.Intersection(free).All() {
			m.add(b.costs[p])
		}
		free = free.Difference(m.holds)
	}
	var fullest int64
	for _, m := range b.members {
		fullest = max(fullest, m.excess)
	}
	for _, p := range slices.SortedFunc(free.All(), func(p, q int) int { return cmp.Compare(b.costs[q], b.costs[p]) }) {
		to := emptiest(b.members)
		if len(b.heirs) > 0 && emptiest(b.heirs).excess < fullest+b.slack {
			to = emptiest(b.heirs)
			if b.slack > 0 && len(to.costs) == 0 {
				fullest = max(fullest, to.excess+b.costs[p]) // One partition may outweigh any other member's share.
			}
		}
		to.add(b.costs[p])
	}
}

func emptiest(members []*member) *member {
	return slices.MinFunc(members, func(x, y *member) int { return cmp.Compare(x.excess, y.excess) })
}

// rebalance keeps moving a cost to the emptiest member from the fullest that can spare one. Each move
// narrows the gap between the two, or reverses it in favour of the one that wins ties, so the moves end.
func (b *balancer) rebalance() {
	for {
		var from *member
		to, losesTie := emptiest(b.members), false
		for _, m := range b.members {
			gap := m.excess - to.excess
			canSpare := len(m.costs) > 0 && (m.costs[0] < gap || (m.costs[0] == gap && losesTie))
			if canSpare && (from == nil || m.excess >= from.excess) {
				from = m
			}
			losesTie = losesTie || m == to
		}
		if from == nil {
			return
		}
		// Overshooting would call for more moves, so this takes the largest cost that carries neither
		// member past its share, or else the smallest.
		fitting, _ := slices.BinarySearch(from.costs, min(from.excess, -to.excess)+1)
		cost := from.costs[max(fitting-1, 0)]
		from.remove(cost)
		to.add(cost)
	}
}

// pick turns each member's costs into partitions, and prefers those that the member holds. It takes
// the lowest numbers first, which keeps ranges together and so keeps the table short.
func (b *balancer) pick(free set) map[string]set {
	target := make(map[string]set, len(b.members))
	take := func(m *member, from set) {
		taken := target[m.name]
		for p := range from.Intersection(free).All() {
			if m.remove(b.costs[p]) {
				taken.Insert(p)
			}
		}
		target[m.name], free = taken, free.Difference(taken)
	}
	for _, m := range b.members {
		take(m, m.holds)
	}
	for _, m := range b.members {
		take(m, free)
	}
	return target
}

func (m *member) add(cost int64) {
	i, _ := slices.BinarySearch(m.costs, cost)
	m.costs, m.excess = slices.Insert(m.costs, i, cost), m.excess+cost
}

// remove reports whether the member had that cost.
func (m *member) remove(cost int64) bool {
	i, found := slices.BinarySearch(m.costs, cost)
	if found {
		m.costs, m.excess = slices.Delete(m.costs, i, i+1), m.excess-cost
	}
	return found
}
