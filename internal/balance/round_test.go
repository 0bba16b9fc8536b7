package balance_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
)

func TestLoad(t *testing.T) {
	t.Parallel()
	for _, name := range slices.Sorted(maps.Keys(loadStories)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range seeds(2) {
				if err := loadStories[name](seed).err; err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
			}
		})
	}
}

// Noise can hide a small excess for longer than ten rounds, so this holds for most shifts and not for each.
func TestLoadIsBalancedAgainAfterAShiftInNoise(t *testing.T) {
	t.Parallel()
	shifts, missed := 0, 0
	for seed := range seeds(16) {
		c := newCluster(seed, equal(4)...)
		c.period, c.swing = interval/3+interval/1000, 0.5
		for range 3 {
			c.zipf().converge()
			shifts++
			if c.ratio() > c.goal() {
				missed++
			}
		}
		if c.err != nil {
			t.Errorf("seed %d: %v", seed, c.err)
		}
	}
	t.Logf("%d of %d shifts are out of balance after ten rounds", missed, shifts)
	if missed*6 > shifts {
		t.Error("that is more than a sixth")
	}
}

// kubectl signet plan relies on this, and a Named ring may be counted seldom.
func TestAConstantLoadIsActedOnAtItsSecondSample(t *testing.T) {
	t.Parallel()
	c := newCluster(0, equal(4)...)
	c.tick()
	c.Layout.BalanceBy, c.Counted = v1alpha1.BalanceByObjects, &load.Report{Partitions: map[int]load.Amount{}}
	var names []string
	for i, w := range c.workers {
		names = append(names, w.Name)
		for p := range c.share(w).All() {
			c.Counted.Partitions[p] = load.Amount{Objects: 10}
		}
		// The first member's large partition puts it 14% above the mean.
		c.Counted.Partitions[slices.Min(slices.Collect(c.share(w).All()))] = load.Amount{
			Objects: []int64{900, 600, 600, 600}[i],
		}
	}
	for sample, wantMoves := range []bool{false, true} {
		c.Now = c.Now.Add(interval)
		c.CountedAt = c.Now
		plan := balance.NextFixed(c.State, names)
		c.Table, c.History = plan.Table, plan.History
		if (plan.Balance.Moves > 0) != wantMoves {
			t.Errorf("sample %d moves %d partitions", sample+1, plan.Balance.Moves)
		}
	}
}

// This test changes the planner's limits, so it must not be parallel.
func TestLoadCatchesBrokenPlanners(t *testing.T) {
	for name, c := range map[string]struct {
		limit *float64
		value float64
		story func(uint64) *cluster
		want  []error
	}{
		"no tolerance":        {balance.Tolerance, 1, leavesAlone(1.09), []error{errRestless, errTolerable}},
		"too much tolerance":  {balance.Tolerance, 1.5, balancesAndRests(4), []error{errUnbalanced}},
		"no test for noise":   {balance.Significance, 0, loadStories["swings of 80% on 4"], []error{errRestless}},
		"no limit to a round": {balance.RoundShare, 1, spreads, []error{errTooMany}},
		"no interval": {new(float64), 0, func(seed uint64) *cluster {
			c := lopsided(seed)
			c.sabotage = func(s *balance.State) { s.History.ForgetLastRound() }
			c.run(10)
			return c
		}, []error{errTooSoon}},
	} {
		t.Run(name, func(t *testing.T) {
			defer func(was float64) { *c.limit = was }(*c.limit)
			*c.limit = c.value
			for seed := range uint64(20) {
				err := c.story(seed).err
				if slices.ContainsFunc(c.want, func(want error) bool { return errors.Is(err, want) }) {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("no seed shows %v", c.want)
		})
	}
}

// BenchmarkRound parses 100 reports and plans a round of moves for 1,024 partitions.
func BenchmarkRound(b *testing.B) {
	for _, joining := range []int{0, 10} {
		c := newCluster(1, equal(100-joining)...)
		c.Partitions = v1alpha1.MaxPartitions
		c.zipf()
		for c.balance.Moves == 0 && c.ticks < 10*ticksPerRound {
			before := c.State
			c.tick()
			if c.balance.Moves > 0 {
				c.Table, c.History = before.Table, before.History
			}
		}
		for range joining {
			w := c.join("a")
			c.renew(w)
			c.Leases = append(c.Leases, w.Lease)
		}
		var reports []string
		for _, lease := range c.Leases {
			reports = append(reports, lease.Load.Encode(v1alpha1.BalanceByWork))
		}
		b.Run(fmt.Sprint("joining=", joining), func(b *testing.B) {
			var plan balance.Plan
			for b.Loop() {
				for i, report := range reports {
					var err error
					c.Leases[i].Load, err = load.Parse(report)
					if err != nil {
						b.Fatal(err)
					}
				}
				plan = balance.Next(c.State)
			}
			if plan.Table.Epoch == c.Table.Epoch {
				b.Fatal("the plan moves nothing")
			}
			b.ReportMetric(float64(plan.Balance.Moves), "moves")
		})
	}
}
