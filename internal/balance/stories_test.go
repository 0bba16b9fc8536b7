package balance_test

import (
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/table"
)

var loadStories = map[string]func(seed uint64) *cluster{
	"Zipf on 4":                   balancesAndRests(4),
	"Zipf on 10":                  balancesAndRests(10),
	"Poisson on 4":                restsInNoise(4, 0, 0.05, 0.05),
	"Poisson on 10":               restsInNoise(10, 0, 0.05, 0.05),
	"swings of 30% on 4":          restsInNoise(4, 0.3, 0, 0.10),
	"swings of 30% on 10":         restsInNoise(10, 0.3, 0, 0.10),
	"swings of 80% on 4":          restsInNoise(4, 0.8, 0.05, 0.35),
	"timers of one interval on 4": onTimers(4, interval),
	"timers of a third on 10":     onTimers(10, interval/3),
	"all load falls to a third":   scales(1.0 / 3),
	"a member stalls for a round": bursts(5, ticksPerRound, func(c *cluster) {
		c.run(12)
		c.require(c.moves == 0, "%w: %d", errRestless, c.moves)
	}),
	"a member stalls for five rounds": bursts(5, 5*ticksPerRound, func(c *cluster) {
		c.require(c.moves > 0, "nothing has moved")
		c.settle(1.10)
		c.rest(10)
	}),
	"9% above the mean": leavesAlone(1.09),
	"all work on one":   spreads,
	"sparse work": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(0.4)
		c.pass = 1 // A member has six passes a round.
		c.rest(40)
		return c
	},
	"next to no work": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(0)
		c.tick()
		c.heat(c.workers[0], 0.005, 0.005, 0.005)
		c.rest(8)
		c.change(func() { c.join("a") })
		c.require(c.share(c.workers[4]).Len() == 72, "a newcomer gets %s", c.share(c.workers[4]))
		return c
	},
	"sparse work, and a member with none": func(seed uint64) *cluster {
		c := newCluster(seed, equal(3)...).flat(0)
		c.tick()
		c.pass = 0.24 // A busy member has fifteen passes a round.
		for _, w := range c.workers[:2] {
			c.heat(w, slices.Repeat([]float64{0.006}, 10)...)
		}
		c.run(10)
		c.require(c.level(c.workers[2]) > 0, "the third member still has no work")
		return c
	},
	"two hot keys on one member": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(1)
		c.run(3)
		c.heat(c.workers[0], 0.3, 0.25)
		c.settle(1.10)
		c.rest(5)
		return c
	},
	"a noisy hot key ends, or is pinned elsewhere": func(seed uint64) *cluster {
		c := newCluster(seed, equal(3)...).flat(0)
		c.tick()
		c.swing = 0.8
		hot := c.heat(c.workers[0], 0.4)[0]
		for _, w := range c.workers[1:] {
			c.heat(w, slices.Repeat([]float64{0.04}, 10)...)
		}
		c.run(12)
		holder := c.workers[slices.IndexFunc(c.workers, func(w *worker) bool { return c.share(w).Has(hot) })]
		c.tenants[hot].work = 0
		c.run(20)
		c.require(c.level(holder) >= 0.6, "%w: its member has %.2f of its fair work", errUnbalanced, c.level(holder))
		return c
	},
	"weights": func(seed uint64) *cluster {
		c := newCluster(seed, 2, 1, 1)
		c.tick()
		c.require(c.share(c.workers[0]).Len() == 180 && c.share(c.workers[1]).Len() == 90,
			"without load, the table is %v", c.Table)
		c.zipf().settle(1.10)
		c.rest(3)
		c.workers[0].Weight, c.workers[1].Weight = 1, 3
		c.settle(1.10)
		return c
	},
	"a join and a leave": func(seed uint64) *cluster {
		c := balanced(seed, 4)
		moves := c.change(func() { c.join("a") })
		c.require(moves <= 360/4, "a join moves %d partitions", moves)
		c.requireBalance(c.goal())
		c.rest(4)
		leaver := c.workers[c.IntN(5)]
		had := c.share(leaver).Len()
		moves = c.change(func() { leaver.Ended = true })
		c.require(moves <= had+360/10, "a member leaves %d partitions, and %d move", had, moves)
		c.settle(c.goal())
		c.rest(3)
		return c
	},
	"a rolling update": func(seed uint64) *cluster {
		c := balanced(seed, 4+int(seed%2)*6)
		c.roll()
		c.requireBalance(c.goal())
		c.rest(5)
		return c
	},
	"few keys, and members come and go": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).zipf()
		c.tenants = c.tenants[2:62]
		c.settle(c.goal())
		for i, old := range slices.Clone(c.workers) {
			c.change(func() { old.Ended = true })
			moves := c.change(func() { c.join("a") })
			c.require(moves <= 360/3, "newcomer %d takes %d partitions", i, moves)
			for _, w := range c.workers {
				c.require(c.share(w).Len() >= 60 && c.share(w).Len() <= 120, "%s has %d partitions", w.Name, c.share(w).Len())
			}
			c.settle(c.goal())
		}
		return c
	},
	"five keys, and a rolling update": func(seed uint64) *cluster {
		c := newCluster(seed, equal(3+int(seed%4))...).zipf()
		c.tenants = c.tenants[:5]
		c.converge()
		c.roll()
		return c
	},
	"as many members as partitions": func(seed uint64) *cluster {
		c := newCluster(seed, 1, 1)
		c.Partitions = 4
		c.flat(0).tick()
		c.heat(c.workers[0], 0.4)
		c.heat(c.workers[1], 0.4)
		c.run(5)
		c.change(func() {
			c.join("a")
			c.join("a")
		})
		c.rest(5)
		for _, w := range c.workers {
			c.require(c.share(w).Len() == 1, "%s has %q", w.Name, c.share(w))
		}
		return c
	},
	"an excess that noise hides is in doubt": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(1)
		c.run(3)
		c.require(!c.balance.InDoubt, "an even load is in doubt")
		c.period = 4 * interval
		c.heat(c.workers[0], 0.25)
		c.run(9)
		for range 9 {
			c.rest(1)
			c.require(c.ratio() < 1.3 || c.balance.InDoubt || len(c.balance.TooFull) > 0,
				"at a ratio of %.2f, the balance is %+v", c.ratio(), c.balance)
		}
		return c
	},
	"new leaders": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4+int(seed%2)*6)...).zipf()
		for c.moves == 0 && c.ticks < 10*ticksPerRound {
			c.tick()
		}
		c.History = balance.History{} // In the middle of a handover, if one was needed.
		c.settle(c.goal())
		for range 2 {
			c.History = balance.History{}
			c.rest(4)
		}
		return c
	},
	"lost writes": func(seed uint64) *cluster {
		c := lopsided(seed)
		c.lostWrites = 1 + c.IntN(3*ticksPerRound)
		c.run(3)
		c.settle(1.10)
		c.require(c.lostWrites == 0, "%d writes are yet to be lost", c.lostWrites)
		c.rest(3)
		return c
	},
	"a lost table": func(seed uint64) *cluster {
		c := balanced(seed, 4)
		before := c.share(c.workers[0])
		c.Table, c.FirstEpoch = table.Table{}, 1000
		c.rest(4)
		c.require(c.share(c.workers[0]) == before, "a member went from %s to %s", before, c.share(c.workers[0]))
		return c
	},
	"a member reports nothing":        beside(0.9, func(*load.Report) *load.Report { return nil }),
	"a member reports the impossible": beside(0.9, claims(1<<50)),
	"a member reports zero":           beside(0.6, claims(0)),
	"a member reports a hundredth": func(seed uint64) *cluster {
		c := beside(0.6, func(r *load.Report) *load.Report {
			for p, amount := range r.Partitions {
				r.Partitions[p] = load.Amount{Busy: amount.Busy / 100}
			}
			return r
		})(seed)
		ignored := balance.Next(c.State).Ignored
		c.require(len(ignored) == 1, "the members that are named are %q, want one", ignored)
		return c
	},
	"a member reports far too much": beside(0.8, claims(50*load.Worker)),
	"a key that is too big": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(1)
		c.tick()
		c.swing = 0.3
		hot := c.heat(c.workers[0], 0.55) // That is 1.4 times the mean.
		c.run(20)
		for range 30 {
			c.run(1)
			c.require(slices.Equal(c.balance.TooBig, hot) && len(c.balance.TooFull) == 0, "got %+v, want only %v too big",
				c.balance, hot)
		}
		c.tenants[hot[0]].work = 0.1
		c.run(10)
		c.require(len(c.balance.TooBig) == 0, "%v is still too big", c.balance.TooBig)
		return c
	},
	"five keys on four members": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...).flat(0)
		c.tick()
		c.swing = 0.3
		c.heat(c.workers[0], 0.3, 0.3, 0.3, 0.3, 0.3)
		c.run(20)
		fullest := slices.MaxFunc(c.workers, func(a, b *worker) int { return int(100 * (c.level(a) - c.level(b))) })
		for range 30 {
			c.rest(1)
			c.require(slices.Equal(c.balance.TooFull, []string{fullest.Name}) && len(c.balance.TooBig) == 0,
				"got %+v, want only %s too full", c.balance, fullest.Name)
		}
		return c
	},
	"members needed": func(seed uint64) *cluster {
		c := newCluster(seed, equal(4)...)
		c.Layout.BalanceBy = v1alpha1.BalanceByPartitions
		c.workers[0].distort = func(*load.Report) *load.Report { return nil }
		for _, step := range []struct {
			work         float64
			rounds, want int
		}{{0, 2, 1}, {3.6, 4, 6}, {3.4, 14, 5}, {1, 4, 2}} {
			c.flat(step.work).run(step.rounds)
			c.require(c.balance.MembersNeeded == step.want, "%d members needed for the work of %g, want %d",
				c.balance.MembersNeeded, step.work, step.want)
		}
		c.pass = 0.05
		c.flat(2.8).run(8) // Exactly four members would be 70% busy.
		before := c.changes
		c.run(20)
		c.require(c.changes-before <= 2, "the number changed %d times", c.changes-before)
		return c
	},
}
