package assign

import (
	"maps"
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/load"
)

// costs are the estimated loads of the partitions. They stay with a partition when it moves.
type costs struct {
	measure v1alpha1.BalanceMeasure
	// byPartition is shared between histories, so it is copied before any change.
	byPartition *[v1alpha1.MaxPartitions]estimate
	lastRound   time.Time
	// awaited has the members that a round gave load to, and whose reports have yet to show it.
	awaited map[string]awaitedLoad
}

type awaitedLoad struct {
	least float64
	// From the first of these rounds on, the member's reports count for nothing, or it would come to hold everything.
	rounds int
}

const (
	// A member must report awaitedShare of the load that it is given. It is named if it has not after roundsUntilNamed.
	awaitedShare     = 0.1
	roundsUntilNamed = 5
)

// measure brings the estimates up to date. Each partition gives one sample a round, and its first at once.
func (p *planner) measure() {
	last, c := p.History.costs, &p.plan.History.costs
	if last.byPartition == nil || last.measure != p.Layout.BalanceBy {
		last = costs{measure: p.Layout.BalanceBy, byPartition: &noEstimates, lastRound: p.Now}
	}
	*c, c.awaited = last, nil
	anyReport := p.Counted != nil
	for name, member := range p.eligible {
		anyReport = anyReport || member.Load != nil
		// The interval starts when the table has the last moves. Otherwise a failed write would join two rounds into one.
		if !member.holds.Difference(p.History.target[name]).IsEmpty() {
			c.lastRound = p.Now
		}
	}
	if !anyReport {
		return
	}
	interval, since := max(p.Layout.Interval, time.Second), c.lastRound
	if p.roundDue = p.due(since.Add(interval)); p.roundDue {
		c.lastRound = p.Now
		p.due(p.Now.Add(interval))
	}
	sample := func(report *load.Report, held set, at time.Time) {
		for partition, amount := range report.Over(held, c.measure) {
			// A report that the last round has seen would make the load look steadier than it is.
			if e := c.byPartition[partition]; e.samples == 0 || (p.roundDue && at.After(since)) {
				if c.byPartition == last.byPartition {
					c.byPartition = new(*last.byPartition)
				}
				c.byPartition[partition] = e.with(amount)
			}
		}
	}
	if p.Counted != nil {
		sample(p.Counted, p.All(), p.CountedAt)
		return
	}
	c.awaited = map[string]awaitedLoad{}
	var most float64
	for _, member := range p.eligible {
		most = max(most, p.reported(member))
	}
	for name, member := range p.eligible {
		// If no member has that much load any more, it may really have gone.
		if awaited, ok := last.awaited[name]; ok && p.reported(member) < awaited.least && most*awaitedShare >= awaited.least {
			if p.roundDue {
				awaited.rounds++
			}
			if c.awaited[name] = awaited; awaited.rounds >= roundsUntilNamed {
				p.plan.Ignored = append(p.plan.Ignored, name+": "+v1alpha1.AnnotationLoad+" shows almost none of the load that the member was given")
			}
		}
		if p.reports(name) {
			sample(member.Load, member.holds, member.UnchangedSince)
		}
	}
}

var noEstimates [v1alpha1.MaxPartitions]estimate

// await notes that a member has been given that much load.
func (p *planner) await(name string, given float64) {
	if least := given * awaitedShare; p.Counted == nil && p.reported(p.eligible[name]) < least {
		p.plan.History.costs.awaited[name] = awaitedLoad{least: least}
	}
}

func (p *planner) reported(c *candidate) float64 {
	if c.Load == nil {
		return 0
	}
	return float64(c.Load.Total().By(p.Layout.BalanceBy))
}

// reports is whether a member's load is known.
func (p *planner) reports(name string) bool {
	return p.Counted != nil || (p.eligible[name].Load != nil && p.plan.History.costs.awaited[name].rounds == 0)
}

// estimateLoads sets the load of each of the group's partitions, unless none has been measured. One that has not
// is taken to be average, and so is a member that reports nothing.
func (g *group) estimateLoads() {
	estimates := g.plan.History.costs.byPartition
	var total, measured float64
	for p := range g.partitions.All() {
		if estimates[p].samples > 0 {
			total, measured = total+estimates[p].mean, measured+1
		}
	}
	if measured == 0 {
		return
	}
	g.loads = &amounts{}
	for p := range g.partitions.All() {
		if g.loads[p] = estimates[p].mean; estimates[p].samples == 0 {
			g.loads[p] = total / measured
		}
	}
	var reported, capacity float64
	for _, name := range slices.Sorted(maps.Keys(g.members)) {
		if holds := g.members[name].holds.Intersection(g.partitions); g.reports(name) && !holds.IsEmpty() {
			reported, capacity = reported+g.loads.sum(holds), capacity+float64(g.weights.Capacities[name])
		}
	}
	for name, c := range g.members {
		if holds := c.holds.Intersection(g.partitions); !g.reports(name) && capacity > 0 {
			for p := range holds.All() {
				g.loads[p] = reported / capacity * float64(g.weights.Capacities[name]) / float64(holds.Len())
			}
		}
	}
}

// costs returns the loads as Weights.Costs. Each has a little added, so that idle partitions are spread out too.
func (g *group) costs() map[int]int64 {
	if g.loads == nil || !g.Layout.ByLoad() {
		return nil
	}
	total, count := g.loads.sum(g.partitions), g.partitions.Len()
	if total == 0 || g.isIdle(total) {
		return nil
	}
	costs := make(map[int]int64, count)
	for p := range g.partitions.All() {
		costs[p] = int64((0.99*g.loads[p]/total + 0.01/float64(count)) * maxCost)
	}
	return costs
}

// amounts are by partition.
type amounts [v1alpha1.MaxPartitions]float64

func (a *amounts) sum(partitions set) (total float64) {
	for p := range partitions.All() {
		total += a[p]
	}
	return total
}

func (a *amounts) largest(partitions set) (most float64) {
	for p := range partitions.All() {
		most = max(most, a[p])
	}
	return most
}
