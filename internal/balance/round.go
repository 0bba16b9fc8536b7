package balance

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
)

// These are variables only so that a test can show that each is needed.
var (
	// A round begins once a member is above the mean by tolerance, and goes on down to settled. The gap between
	// the two keeps a load that wavers around the tolerance from causing a round each time.
	tolerance = 1.10
	// A difference of fewer standard errors than this may be noise, and moves nothing.
	significance = 4.0
	// A round moves at most this share of the partitions.
	roundShare = 0.10
)

const (
	settled = 1.02
	// A round moves nothing unless a member that is too full loses this share of its load, or it takes all its moves.
	minRelief = 0.03
	// A round acts on young estimates, and may run out of moves. The usual margin for noise would hide the excess that
	// it leaves, so for this many intervals later rounds correct it on less evidence.
	correctingIntervals = 6
	// However noisy the load, a member this close to the mean needs no correction.
	leastCorrected = 1.06
	// A partition with this multiple of its member's fair load is left out of the mean.
	oversized = 2
	// A partition with less than this share of its member's load is not worth a move.
	negligible = 0.0005
	// Below this busy time a member needs no relief, and its load is mostly chance.
	idle = load.Worker / 50
)

// balanceRound changes a target by one round of moves, if one is due and would help.
func (g *group) balanceRound(target map[string]set) {
	if !g.Layout.ByLoad() || !g.roundDue || g.loads == nil {
		return
	}
	before := g.levelsOfReporters(target)
	before.setAsideOversized()
	correcting := g.isCorrecting(g.plan.History.costs.corrected[g.pool])
	tooFull := slices.DeleteFunc(slices.Clone(before.names), func(name string) bool {
		return !g.isTooFull(before, name, correcting)
	})
	if len(tooFull) == 0 {
		return
	}
	budget := max(1, int(roundShare*float64(g.partitions.Len())))
	helps := func(after *levels) bool {
		return after != nil && slices.ContainsFunc(tooFull, func(name string) bool {
			relief := 1 - after.loads[name]/before.loads[name]
			return relief >= minRelief || (relief > 0 && (correcting || after.moves == budget))
		})
	}
	after := before.clone()
	after.settle(budget)
	for _, name := range tooFull {
		if !helps(after) {
			after = before.exchange(name, budget)
		}
	}
	if !helps(after) {
		return
	}
	if !correcting { // A correction does not extend the time, or noise could keep it going.
		g.beginCorrecting()
	}
	for name, share := range after.shares {
		gained := share.Difference(target[name])
		target[name], g.plan.Balance.Moves = share, g.plan.Balance.Moves+gained.Len()
		g.await(name, g.loads.sum(gained))
	}
}

// isCorrecting reports whether a round at that time may still be corrected.
func (g *group) isCorrecting(round time.Time) bool {
	return g.Now.Before(round.Add(correctingIntervals * g.Layout.Interval))
}

func (g *group) beginCorrecting() {
	c, rounds := &g.plan.History.costs, map[string]time.Time{g.pool: g.Now}
	for pool, round := range c.corrected {
		if g.isCorrecting(round) {
			rounds[pool] = round
		}
	}
	c.corrected = rounds
}

// levelsOfReporters leaves out the members that report nothing. They count as average, so they neither give nor take.
func (g *group) levelsOfReporters(target map[string]set) *levels {
	shares := maps.Clone(target)
	maps.DeleteFunc(shares, func(name string, _ set) bool { return !g.reports(name) })
	l := newLevels(g.loads, shares, g.weights.Capacities)
	l.negligible, l.noise = negligible, g.noise
	return l
}

// noise returns how far the estimated load of some partitions may be off by chance.
func (g *group) noise(partitions set) float64 {
	var variance, doubt float64
	for p := range partitions.All() {
		e := &g.plan.History.costs.byPartition[p]
		variance, doubt = variance+e.variance+square(e.doubt), doubt+e.doubt
	}
	// Doubts also add up, since a member that stalls has a burst in all of its partitions at once.
	return significance * math.Sqrt(max(variance, square(doubt)))
}

// isTooFull reports whether a member is surely above the mean, and very likely above the tolerance. A member
// with next to nothing shows that too, since its load has little noise.
//
// For a correction, it need only be likely above the mean and possibly above the tolerance. The samples that misled
// the first round are still in the estimates, and make its mistake look smaller than it is.
func (g *group) isTooFull(l *levels, name string, correcting bool) bool {
	amount, fair := l.loads[name], l.mean*l.capacities[name]
	if amount <= leastCorrected*fair || g.isIdle(amount) {
		return false
	}
	// The mean is uncertain too, other than for the members that are left out of it.
	others, part := g.partitions.Difference(l.shares[name]).Difference(l.aside), min(l.capacities[name]/l.capacity, 1)
	noise := math.Hypot(g.noise(l.shares[name]), part*g.noise(others))
	least := max(fair+noise, tolerance*fair+noise/2)
	if correcting {
		least = max(fair+noise/3, tolerance*fair-noise/4)
	}
	farBelow := func(other string) bool { return l.level(other) < l.mean/4 && l.level(other) < l.ceiling(name, other) }
	return amount > least || (amount > tolerance*fair && slices.ContainsFunc(l.names, farBelow))
}

func (g *group) isIdle(amount float64) bool {
	return g.Layout.BalanceBy != v1alpha1.BalanceByObjects && amount < idle
}
