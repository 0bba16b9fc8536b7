package balance

import (
	"maps"
	"math"
	"slices"
)

const (
	// targetDemand is how busy the members should be, which leaves room for a burst or for the loss of one.
	targetDemand = 0.7
	// MembersNeeded falls at once if fewer members would be at most clearDemand busy, and otherwise after
	// fallRounds in a row. So a demand that wavers around a step does not change it each round.
	clearDemand = 0.6
	fallRounds  = 10
	// No member counts for more than this, so one wrong report cannot make an autoscaler start hundreds.
	maxDemand = 5
	// A member that seems this far above the mean puts the balance in doubt, until it seems within the tolerance.
	doubtful = 1.20
)

// Balance says how evenly a plan's target spreads the load. That is objects on a Ring that balances by them, and
// otherwise work.
type Balance struct {
	// Measured is whether any load is known. Ratio is then the largest of the members' loads over the mean of their pool.
	Measured bool
	Ratio    float64
	// TooFull names the members that are known to be above the tolerance, other than for a partition in TooBig.
	TooFull []string
	// InDoubt is whether another member seems well above the tolerance, by a load that is too new or too noisy to act on.
	InDoubt bool
	// TooBig has the partitions that would put any member above the tolerance by themselves.
	TooBig []int
	// Moves counts the partitions that this plan's round moves.
	Moves int
	// MembersNeeded is how many members outside the pools would be 70% busy. It is zero if none of them reports.
	MembersNeeded int
}

// assess adds a group's target to the plan's Balance. Each change of a finding is a write of the Ring, so it takes
// more to make one than to keep it.
func (g *group) assess(target map[string]set) {
	b, last := &g.plan.Balance, g.History.balance
	if g.pool == "" {
		b.MembersNeeded = g.membersNeeded()
	}
	if g.loads == nil {
		return
	}
	l := g.levelsOfReporters(target)
	b.Measured = true
	if l.mean == 0 {
		return
	}
	limit := tolerance * l.mean * slices.Max(slices.Collect(maps.Values(l.capacities)))
	for _, name := range l.names {
		ratio := l.overMean(name)
		b.Ratio = max(b.Ratio, ratio)
		tooFull, found := g.isTooFull(l, name, false), len(b.TooBig)
		for p := range l.shares[name].All() {
			if slices.Contains(last.TooBig, p) && g.staysTooBig(p, limit) || tooFull && g.loads[p] > limit {
				b.TooBig = append(b.TooBig, p)
			}
		}
		if len(b.TooBig) == found && (tooFull || slices.Contains(last.TooFull, name) && ratio > tolerance) {
			b.TooFull = append(b.TooFull, name)
		} else if len(b.TooBig) == found && !g.isIdle(l.loads[name]) {
			b.InDoubt = b.InDoubt || ratio > doubtful || (last.InDoubt && ratio > tolerance)
		}
	}
}

func (g *group) staysTooBig(p int, limit float64) bool {
	var alone set
	alone.Insert(p)
	return g.loads[p]+g.noise(alone)/2 > limit
}

func (g *group) membersNeeded() int {
	var demand, reporting, silent float64
	for _, name := range slices.Sorted(maps.Keys(g.members)) {
		if c := g.members[name]; c.Load != nil {
			demand, reporting = demand+min(c.Load.Demand, maxDemand), reporting+1
		} else if !c.holds.IsEmpty() {
			silent++
		}
	}
	if reporting == 0 {
		return 0
	}
	// Members that report nothing are taken to be average. More members than partitions would have nothing to do.
	at := func(each float64) int {
		return max(1, min(int(math.Ceil(demand*(1+silent/reporting)/each)), g.partitions.Len()))
	}
	last, needed := g.History.balance.MembersNeeded, at(targetDemand)
	switch lowRounds := g.History.lowRounds; {
	case last > 0 && !g.roundDue:
		g.plan.History.lowRounds = lowRounds
		return last
	case needed < last && at(clearDemand) >= last && lowRounds+1 < fallRounds:
		g.plan.History.lowRounds = lowRounds + 1
		return last
	}
	return needed
}
