package assign

import (
	"maps"
	"math"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/load"
)

const (
	// A round begins once a member is above the mean by tolerance, and goes on down to settled. The gap between
	// the two keeps a load that wavers around the tolerance from causing a round each time.
	tolerance = 1.10
	settled   = 1.02
	// The excess must also be this many standard errors, or noise alone would move partitions.
	significance = 3
	// A round moves at most this share of the partitions, and none unless a member that is too full loses minRelief of its load.
	roundShare = 0.10
	minRelief  = 0.01
	// A partition with less than this share of its member's load is not worth a move.
	negligible = 0.0005
	// Below this busy time a member needs no relief, and its load is mostly chance.
	idle = load.Worker / 50
)

// share returns the target of members that can serve. By load, it keeps to the last target as far as it can: estimates
// change all the time, and only balanceRound, which has limits, may follow them.
func (g *group) share(partitions set, current map[string]set) map[string]set {
	if !g.Layout.ByLoad() {
		return g.weights.share(partitions, current, true)
	}
	var planned set
	for name := range current {
		planned = planned.Union(g.History.target[name])
	}
	meant, newcomers := make(map[string]set, len(current)), map[string]bool{}
	for name, holds := range current {
		meant[name] = holds.Difference(planned).Union(g.History.target[name]).Intersection(partitions)
		newcomers[name] = meant[name].IsEmpty()
	}
	target := g.weights.share(partitions, meant, false)
	if !slices.Contains(slices.Collect(maps.Values(newcomers)), true) {
		return target
	}
	var costs [v1alpha1.MaxPartitions]float64
	for p := range partitions.All() {
		costs[p] = float64(max(g.weights.Costs[p], 1))
	}
	l := newLevels(&costs, target, g.weights.Capacities)
	for l.step(0, 0, func(from, to string) bool { return !newcomers[from] && newcomers[to] }) {
	}
	return l.shares
}

// balanceRound changes a target by one round of moves, if one is due and would help.
func (g *group) balanceRound(target map[string]set) {
	if !g.Layout.ByLoad() || !g.roundDue {
		return
	}
	loads, _ := g.loads()
	l := g.levelsOfReporters(&loads, target)
	before := map[string]float64{}
	for _, name := range l.names {
		if g.isTooFull(l, name) {
			before[name] = l.loads[name]
		}
	}
	if len(before) == 0 {
		return
	}
	// A member that reports no load, whatever it is given, would otherwise come to hold everything.
	swallows := map[string]bool{}
	for _, name := range l.names {
		fairCount := float64(g.partitions.Len()) * l.capacities[name] / l.capacity
		swallows[name] = l.level(name) < l.mean/100 && float64(l.shares[name].Len()) > 1.5*fairCount
	}
	moves, budget := 0, max(1, int(roundShare*float64(g.partitions.Len())))
	for moves < budget && l.step(settled, negligible, func(_, to string) bool { return !swallows[to] }) {
		moves++
	}
	for name, was := range before {
		if l.loads[name] <= was*(1-minRelief) {
			maps.Copy(target, l.shares)
			g.plan.Balance.Moves += moves
			return
		}
	}
}

// levelsOfReporters leaves out the members that report nothing. They count as average, so they neither give nor take.
func (g *group) levelsOfReporters(loads *[v1alpha1.MaxPartitions]float64, target map[string]set) *levels {
	shares := maps.Clone(target)
	maps.DeleteFunc(shares, func(name string, _ set) bool { return !g.reports(g.members[name]) })
	return newLevels(loads, shares, g.weights.Capacities)
}

func (g *group) isTooFull(l *levels, name string) bool {
	var variance float64
	for p := range l.shares[name].All() {
		if e := g.plan.History.costs.byPartition[p]; e.samples > 0 {
			variance += e.variance / float64(e.samples)
		}
	}
	excess := l.loads[name] - l.mean*l.capacities[name]
	return l.level(name) > tolerance*l.mean && excess > significance*math.Sqrt(variance) && !g.isIdle(l.loads[name])
}

func (g *group) isIdle(amount float64) bool {
	return g.Layout.BalanceBy != v1alpha1.BalanceByObjects && amount < idle
}
