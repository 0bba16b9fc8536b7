package assign

import (
	"math"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/load"
)

const (
	// An estimate averages at most this many samples, which bounds how far it lags behind a slow drift.
	maxSamples = 10
	// A sample this many standard deviations from the estimate starts a new average.
	shiftDeviations = 4
	// varianceGain is the weight of the latest difference in the variance.
	varianceGain = 0.25
)

// costs are the estimated loads of the partitions. They stay with a partition when it moves.
type costs struct {
	measure v1alpha1.BalanceMeasure
	// byPartition is shared between histories, so it is copied before any change.
	byPartition *[v1alpha1.MaxPartitions]estimate
	lastRound   time.Time
	// needed is Balance.MembersNeeded. It changes only in a round, since each change is a write of the Ring.
	needed int
}

// estimate averages a partition's load over as many rounds as it has stayed the same, noise aside.
type estimate struct {
	mean, last float64
	// variance is that of one sample. It comes from the differences between samples, so a shift raises it only briefly.
	variance float64
	samples  int
	// hasVariance is set from the second sample on.
	hasVariance bool
}

func (e estimate) with(sample float64) estimate {
	if e.samples == 0 {
		return estimate{mean: sample, last: sample, variance: sample * sample, samples: 1}
	}
	step, gain := sample-e.last, varianceGain
	if !e.hasVariance {
		gain = 1
	} else if math.Abs(sample-e.mean) > shiftDeviations*math.Sqrt(e.variance) {
		e.samples = 0
	}
	e.samples, e.last, e.hasVariance = min(e.samples+1, maxSamples), sample, true
	e.mean += (sample - e.mean) / float64(e.samples)
	e.variance += (step*step/2 - e.variance) * gain
	return e
}

// measure brings the estimates up to date. Each partition gives one sample a round, and its first at once.
func (p *planner) measure() {
	c, reports := p.History.costs, map[*load.Report]*candidate{}
	for _, member := range p.eligible {
		if member.Load != nil {
			reports[member.Load] = member
		}
	}
	if p.Counted != nil {
		reports[p.Counted] = &candidate{Lease: Lease{UnchangedSince: p.CountedAt}, holds: p.All()}
	}
	if c.byPartition == nil || c.measure != p.Layout.BalanceBy {
		c = costs{measure: p.Layout.BalanceBy, byPartition: &[v1alpha1.MaxPartitions]estimate{}, lastRound: p.Now}
	}
	if len(reports) > 0 {
		interval := max(p.Layout.Interval, time.Second)
		p.roundDue, c.byPartition = p.due(c.lastRound.Add(interval)), new(*c.byPartition)
		for report, member := range reports {
			// A report that the last round has seen would make the load look steadier than it is.
			isSample := p.roundDue && member.UnchangedSince.After(c.lastRound)
			for partition, sample := range report.Over(member.holds, c.measure) {
				if e := &c.byPartition[partition]; isSample || e.samples == 0 {
					*e = e.with(sample)
				}
			}
		}
		if p.roundDue {
			c.lastRound = p.Now
			p.due(p.Now.Add(interval))
		}
	}
	p.plan.History.costs = c
}

// reports is whether a member's load is known.
func (p *planner) reports(c *candidate) bool { return c.Load != nil || p.Counted != nil }

// loads returns the load of each of the group's partitions. One that has not been measured is taken to be
// average, and so is a member that reports nothing. ok is false if nothing has been measured.
func (g *group) loads() (loads [v1alpha1.MaxPartitions]float64, ok bool) {
	estimates := g.plan.History.costs.byPartition
	var total, measured float64
	for p := range g.partitions.All() {
		if estimates[p].samples > 0 {
			total, measured = total+estimates[p].mean, measured+1
		}
	}
	for p := range g.partitions.All() {
		if loads[p] = estimates[p].mean; estimates[p].samples == 0 && measured > 0 {
			loads[p] = total / measured
		}
	}
	var reported, capacity float64
	for name, c := range g.members {
		if g.reports(c) && !c.holds.IsEmpty() {
			reported, capacity = reported+sum(&loads, c.holds), capacity+float64(g.weights.Capacities[name])
		}
	}
	for name, c := range g.members {
		if !g.reports(c) && capacity > 0 {
			for p := range c.holds.All() {
				loads[p] = reported / capacity * float64(g.weights.Capacities[name]) / float64(c.holds.Len())
			}
		}
	}
	return loads, measured > 0
}

// wholeCosts returns the loads as Weights.Costs. Each has a little added, so that idle partitions are spread out too.
func (g *group) wholeCosts() map[int]int64 {
	loads, _ := g.loads()
	total, costs := sum(&loads, g.partitions), make(map[int]int64, g.partitions.Len())
	if total == 0 {
		return nil
	}
	for p := range g.partitions.All() {
		costs[p] = int64((0.99*loads[p]/total + 0.01/float64(g.partitions.Len())) * maxCost)
	}
	return costs
}

func sum(loads *[v1alpha1.MaxPartitions]float64, partitions set) (total float64) {
	for p := range partitions.All() {
		total += loads[p]
	}
	return total
}
