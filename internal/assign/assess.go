package assign

import (
	"maps"
	"math"
	"slices"
)

// targetDemand is how busy the members should be, which leaves room for a burst or for the loss of one.
const targetDemand = 0.7

// Balance says how evenly a plan's target spreads the load. That is objects on a Ring that balances by them, and otherwise work.
type Balance struct {
	// Measured is whether any load is known. Ratio is then the largest of the members' loads over the mean of their pool.
	Measured bool
	Ratio    float64
	// TooFull names the members that are known to be above the tolerance, other than for a partition in TooBig.
	TooFull []string
	// TooBig has the partitions that would put any member above the tolerance by themselves.
	TooBig []int
	// Moves counts the partitions that this plan's round moves.
	Moves int
	// MembersNeeded is how many members outside the pools would be 70% busy. It is zero if none of them reports.
	MembersNeeded int
}

// assess adds a group's target to the plan's Balance.
func (g *group) assess(target map[string]set) {
	b := &g.plan.Balance
	if g.pool == "" {
		b.MembersNeeded = g.membersNeeded()
	}
	loads, measured := g.loads()
	l := g.levelsOfReporters(&loads, target)
	if b.Measured = b.Measured || measured; l.mean == 0 {
		return
	}
	tooBig := tolerance * l.mean * slices.Max(slices.Collect(maps.Values(l.capacities)))
	for _, name := range l.names {
		b.Ratio = max(b.Ratio, l.level(name)/l.mean)
		if !g.isTooFull(l, name) {
			continue
		}
		big := slices.DeleteFunc(slices.Collect(l.shares[name].All()), func(p int) bool { return loads[p] <= tooBig })
		if b.TooBig = append(b.TooBig, big...); len(big) == 0 {
			b.TooFull = append(b.TooFull, name)
		}
	}
}

func (g *group) membersNeeded() int {
	var demand, reporting, working float64
	for _, c := range g.members {
		if c.Load != nil {
			demand, reporting = demand+c.Load.Demand, reporting+1
		} else if !c.holds.IsEmpty() {
			working++
		}
	}
	needed := &g.plan.History.costs.needed
	if reporting == 0 {
		*needed = 0
	} else if g.roundDue || *needed == 0 {
		// Members that report nothing are taken to be average. More members than partitions would have nothing to do.
		*needed = max(1, min(int(math.Ceil(demand*(1+working/reporting)/targetDemand)), g.partitions.Len()))
	}
	return *needed
}
