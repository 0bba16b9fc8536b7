package balance

import (
	"maps"
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
)

// costs are the estimated loads of the partitions. They stay with a partition when it moves.
type costs struct {
	measure v1alpha1.BalanceMeasure
	// byPartition is shared between histories, so it is copied before any change.
	byPartition *[v1alpha1.MaxPartitions]estimate
	// total is the estimate of their sum.
	total     estimate
	lastRound time.Time
	// moved has the partitions that have changed members since the last round.
	moved set
	// corrected has, by pool, the time of the round that later ones correct. It is copied before any change too.
	corrected map[string]time.Time
	// awaited has the members that a round gave load to, and whose reports have yet to show it.
	awaited map[string]awaitedLoad
}

// After a shift of the total, each partition still averages this many samples, so that one does not decide its
// estimate.
const minSamples = 3

// measure brings the estimates up to date. A partition gives its first sample at once, then at most one a round.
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
	p.roundDue = p.due(since.Add(interval))
	if p.roundDue {
		c.lastRound = p.Now
		p.due(p.Now.Add(interval))
	}
	samples := map[int]float64{}
	sample := func(report *load.Report, held set, at time.Time) {
		for partition, amount := range report.Over(held, c.measure) {
			// A report that the last round has seen would make the load look steadier than it is.
			if !c.byPartition[partition].measured() || (p.roundDue && at.After(since)) {
				samples[partition] = amount
			}
		}
	}
	if p.Counted != nil {
		sample(p.Counted, p.All(), p.CountedAt)
	} else {
		p.checkAwaited(last.awaited)
		for name, member := range p.eligible {
			if p.reports(name) {
				sample(member.Load, member.holds, member.UnchangedSince)
			}
		}
		// A move restarts a partition's timers, and its new member has seen only a part of the round.
		maps.DeleteFunc(samples, func(partition int, _ float64) bool {
			return c.moved.Has(partition) && c.byPartition[partition].measured()
		})
	}
	c.add(samples, p.roundDue)
	if p.roundDue {
		c.moved = set{}
	}
}

// noteMoves records the partitions that the plan's target takes from the members that the last one gave them to.
func (p *planner) noteMoves() {
	c := &p.plan.History.costs
	for name, had := range p.History.target {
		c.moved = c.moved.Union(had.Difference(p.plan.History.target[name]))
	}
}

// add takes new samples, by partition.
func (c *costs) add(samples map[int]float64, isRound bool) {
	if len(samples) == 0 {
		return
	}
	if isRound {
		var total float64
		for p, e := range c.byPartition {
			if sample, ok := samples[p]; ok {
				total += sample
			} else if e.measured() {
				total += e.samples[len(e.samples)-1]
			}
		}
		c.total = c.total.with(total, maxSamples)
	}
	// When all the load rises or falls, noise hides that in the small partitions but not in the large. So that they
	// stay comparable, none is averaged further back than the last shift of the total.
	limit := max(c.total.averaged, minSamples)
	c.byPartition = new(*c.byPartition)
	for p, sample := range samples {
		c.byPartition[p] = c.byPartition[p].with(sample, limit)
	}
}

var noEstimates [v1alpha1.MaxPartitions]estimate

// estimateLoads sets the load of each of the group's partitions, unless none has been measured. One that has not
// is taken to be average, and so is a member that reports nothing.
func (g *group) estimateLoads() {
	estimates := g.plan.History.costs.byPartition
	var total, measured float64
	for p := range g.partitions.All() {
		if estimates[p].measured() {
			total, measured = total+estimates[p].mean, measured+1
		}
	}
	if measured == 0 {
		return
	}
	g.loads = &amounts{}
	for p := range g.partitions.All() {
		g.loads[p] = estimates[p].mean
		if !estimates[p].measured() {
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
