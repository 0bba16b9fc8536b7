package balance_test

import (
	"slices"
	"time"

	"github.com/signet-k8s/signet/internal/balance/load"
)

func balancesAndRests(members int) func(uint64) *cluster {
	return func(seed uint64) *cluster {
		c := newCluster(seed, equal(members)...)
		c.run(1)
		for range 2 { // The second time, the load has shifted to other tenants.
			c.zipf().settle(c.goal())
			c.rest(5)
		}
		return c
	}
}

// Noise hides an excess that is no larger than itself, so the goal has some slack.
func restsInNoise(members int, swing, pass, slack float64) func(uint64) *cluster {
	return func(seed uint64) *cluster {
		c := newCluster(seed, equal(members)...).zipf()
		c.swing, c.pass = swing, pass
		c.settle(c.goal() + slack)
		// As the estimates get better, one more round may find an excess that is real.
		late := 0
		for range 40 {
			before, over := c.moves, c.couldBeRelieved()
			c.run(1)
			if c.moves > before {
				late++
				c.require(over && late == 1, "%w: %d, in late round %d, to a ratio of %.3f", errRestless, c.moves-before,
					late, c.ratio())
			}
		}
		return c
	}
}

// onTimers has tenants that are reconciled once in each period, and so at the same moments of every round.
func onTimers(members int, period time.Duration) func(uint64) *cluster {
	return func(seed uint64) *cluster {
		c := newCluster(seed, equal(members)...)
		c.period = period
		for range 2 {
			c.zipf().settle(c.goal())
		}
		return c
	}
}

// scales multiplies all the load of a balanced cluster, which leaves it as balanced as it was.
func scales(factor float64) func(uint64) *cluster {
	return func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).zipf()
		c.pass = 0.25
		c.run(22)
		for i := range c.tenants {
			c.tenants[i].work *= factor
		}
		c.rest(15)
		return c
	}
}

// bursts multiplies the reports of one member of a balanced cluster for some ticks, as a stall does.
func bursts(factor int64, ticks int, check func(*cluster)) func(uint64) *cluster {
	return func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).zipf()
		c.pass = 0.001
		for range 15*ticksPerRound + int(seed%ticksPerRound) {
			c.tick()
		}
		before, until := c.moves, c.ticks+ticks
		c.workers[0].distort = func(r *load.Report) *load.Report {
			for p, amount := range r.Partitions {
				if c.ticks <= until {
					r.Partitions[p] = load.Amount{Busy: amount.Busy * factor}
				}
			}
			return r
		}
		for c.ticks < until {
			c.tick()
		}
		c.moves -= before
		check(c)
		return c
	}
}

// leavesAlone gives one member that multiple of the mean.
func leavesAlone(ratio float64) func(uint64) *cluster {
	return func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(2)
		c.tick()
		c.heat(c.workers[0], slices.Repeat([]float64{2.0 / 360 * 3 * ratio / (4 - ratio)}, 90)...)
		c.rest(12)
		c.require(c.ratio() > ratio-0.001 && len(c.balance.TooFull) == 0, "at a ratio of %.3f, %v are too full", c.ratio(),
			c.balance.TooFull)
		return c
	}
}

// lopsided has all its work on one member, which takes several rounds to spread.
func lopsided(seed uint64) *cluster {
	c := newCluster(seed, equal(4)...).flat(0)
	c.tick()
	c.heat(c.workers[0], slices.Repeat([]float64{0.01}, 90)...)
	return c
}

func spreads(seed uint64) *cluster {
	c := lopsided(seed)
	c.settle(1.10)
	return c
}

// beside has one member whose reports are distorted. The others must keep at least that much of their fair work, and
// come to rest.
func beside(least float64, distort func(*load.Report) *load.Report) func(uint64) *cluster {
	return func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(2)
		c.pass, c.workers[0].distort = 0.01, distort
		c.run(12)
		c.change(func() { c.join("a") })
		c.run(15)
		c.rest(8)
		for _, w := range c.workers[1:] {
			c.require(c.level(w) >= least, "%s has %.2f of its fair work", w.Name, c.level(w))
		}
		c.requireBalance(2)
		return c
	}
}

func claims(busy int64) func(*load.Report) *load.Report {
	return func(r *load.Report) *load.Report {
		for p := range r.Partitions {
			r.Partitions[p] = load.Amount{Busy: busy}
		}
		return r
	}
}

func balanced(seed uint64, members int) *cluster {
	c := newCluster(seed, equal(members)...).zipf()
	c.settle(c.goal())
	return c
}
