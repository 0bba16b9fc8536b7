package balance_test

import (
	"slices"
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

func (s *script) holds(name, want string) {
	s.t.Helper()
	if got := s.Table.RowOf(s.lease(name).UID).Partitions.String(); got != want {
		s.t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

func (s *script) says(got []string, want ...string) {
	s.t.Helper()
	if !slices.Equal(got, want) {
		s.t.Fatalf("got %q, want %q", got, want)
	}
}

// The Ring of each story has the pool canary with partitions 0-3, and a member a of no pool.
func TestPools(t *testing.T) {
	for name, story := range map[string]func(*script){
		"an empty pool shares": func(s *script) {
			for _, name := range []string{"c", "d"} {
				s.after(0, "a=12")
				s.joinPool(name, "", "", "canary")
				s.holds(name, "0-3")
				s.lease(name).Ended = true
			}
			s.says(s.last.EmptyPools)
		},
		"an empty pool waits": func(s *script) {
			s.Layout.Pools[0].Waits = true
			s.after(0, "a=8")
			s.says(s.last.EmptyPools, "canary")
			s.joinPool("c", "", "", "canary")
			s.holds("c", "0-3")
			s.says(s.last.EmptyPools)
			s.lease("c").Ended = true
			s.after(time.Hour, "a=8")
		},
		"a pool's member serves nothing else": func(s *script) {
			s.joinPool("c", "", "", "canary")
			s.lease("a").Ended = true
			s.after(0, "c=4")
		},
		"a pin comes and goes": func(s *script) {
			pinned := v1alpha1.FirstPartitions(13).Difference(v1alpha1.FirstPartitions(12))
			s.Layout.Pinned, s.Layout.Pools = pinned, []placement.Pool{{Name: "big", Partitions: pinned}}
			s.after(0, "a=13")
			s.joinPool("b", "", "", "big")
			s.holds("b", "12")
			s.Layout.Pools = nil
			s.after(0, "a=13 b=0")
			s.Layout.Pinned = set{}
			s.after(0, "a=12 b=0")
		},
		"a pool that cannot serve shares": func(s *script) {
			s.joinPool("c", "", "", "canary")
			s.after(time.Minute, "a=8 c=4")
			s.lease("c").NotServing, s.lease("c").ServingChanged = "x", s.Now
			s.after(time.Second, "a=8 c=4")
			s.after(2*time.Second, "a=12 c=0")
			s.lease("c").NotServing = ""
			s.after(0, "a=8 c=4")
		},
		"a pool that cannot serve waits": func(s *script) {
			s.Layout.Pools[0].Waits = true
			s.joinPool("c", "", "", "canary")
			s.lease("c").NotServing = "x"
			s.after(time.Minute, "a=8 c=4")
		},
		"nothing moves if nobody can serve": func(s *script) {
			s.joinPool("c", "", "", "canary")
			s.lease("a").NotServing, s.lease("c").NotServing = "x", "x"
			s.after(time.Minute, "a=8 c=4")
		},
		"an unknown pool is a last resort": func(s *script) {
			s.joinPool("c", "", "", "canry")
			s.after(0, "a=12 c=0")
			s.says(s.last.Ignored, `c: the Ring has no pool "canry"`)
			s.lease("a").Ended = true
			s.after(0, "c=12")
		},
		"a canary on its own revision is no rollout": func(s *script) {
			s.joinPool("c", "2", "", "canary")
			s.join("b", "1", "")
			s.after(0, "a=4 b=4 c=4")
			s.says(s.last.Waiting)
		},
		"a rollout inside a pool": func(s *script) {
			s.joinPool("c", "1", "", "canary")
			s.joinPool("d", "1", "", "canary")
			s.joinPool("e", "2", "", "canary")
			s.join("b", "1", "")
			s.after(0, "a=4 b=4 c=2 d=2 e=0")
			left := s.Table.RowOf("c").Partitions
			s.lease("c").Ended = true
			s.after(0, "a=4 b=4 d=2 e=2")
			s.holds("e", left.String())
		},
		"weights count within a pool": func(s *script) {
			s.joinPool("c", "", "", "canary")
			s.joinPool("d", "", "", "canary")
			s.lease("c").Weight = 3
			s.after(0, "a=8 c=3 d=1")
		},
		"a pool's demand calls for no other members": func(s *script) {
			s.joinPool("c", "", "", "canary")
			s.lease("a").Load, s.lease("c").Load = &load.Report{Demand: 1}, &load.Report{Demand: 5}
			s.plan()
			if s.last.Balance.MembersNeeded != 2 {
				s.t.Errorf("got %+v, want 2 members needed", s.last.Balance)
			}
		},
	} {
		for _, by := range []v1alpha1.BalanceMeasure{v1alpha1.BalanceByPartitions, v1alpha1.BalanceByWork} {
			if by == v1alpha1.BalanceByWork && name == "weights count within a pool" {
				continue // By load, a changed weight waits for a round that has load to go by.
			}
			t.Run(name+"/"+string(by), func(t *testing.T) {
				s := newScript(t)
				s.Layout = placement.Layout{
					BalanceBy: by, Pools: []placement.Pool{{Name: "canary", Partitions: v1alpha1.FirstPartitions(4)}},
				}
				s.join("a", "1", "")
				story(s)
			})
		}
	}
}

func TestNamedShardsHavePoolsAndWeights(t *testing.T) {
	state := balance.State{Partitions: 16, FirstEpoch: 1, Layout: placement.Layout{
		Pools:      []placement.Pool{{Name: "canary", Partitions: v1alpha1.FirstPartitions(4)}},
		ShardPools: map[string]string{"c": "canary"}, ShardWeights: map[string]int32{"a": 2},
	}}
	rows := balance.NextFixed(state, []string{"a", "b", "c"}).Table.Rows
	if rows[0].Partitions.Len() != 8 || rows[1].Partitions.Len() != 4 || rows[2].Partitions.String() != "0-3" {
		t.Errorf("got %v", rows)
	}
}

func TestCountedObjectsAreEvenedOut(t *testing.T) {
	names, state := []string{"a", "b", "c"}, stateWith(360, balance.Weights{Costs: map[int]int64{}})
	state.Now, state.Layout.Interval = time.Unix(0, 0), interval
	state.Table = balance.NextFixed(state, names).Table
	for p := range 20 {
		state.Counted.Partitions[p] = load.Amount{Objects: 50}
	}
	var plan balance.Plan
	for range 10 {
		state.Now = state.Now.Add(interval)
		state.CountedAt = state.Now
		plan = balance.NextFixed(state, names)
		state.Table, state.History = plan.Table, plan.History
	}
	if plan.Balance.Ratio > 1.10 || plan.Balance.Ratio < 1 {
		t.Errorf("got %+v", plan.Balance)
	}
}

// A plan that is not written is made again, so Next must leave its State alone.
func TestTheSameStateGivesTheSamePlan(t *testing.T) {
	c := newCluster(1, equal(10)...).zipf()
	c.pass = 0.05
	c.sabotage = func(s *balance.State) {
		if a, b := balance.Next(*s), balance.Next(*s); !slices.Equal(a.Table.Rows, b.Table.Rows) ||
			a.Balance.Ratio != b.Balance.Ratio {
			t.Fatalf("got %+v, and then %+v", a.Balance, b.Balance)
		}
	}
	c.run(8)
	if c.moves == 0 {
		t.Error("no round moved anything")
	}
}

func TestALostTableMayHaveGrantedAPinThatComesBack(t *testing.T) {
	pin := v1alpha1.FirstPartitions(13).Difference(v1alpha1.FirstPartitions(12))
	state := balance.State{RingUID: "ring", Partitions: 12, FirstEpoch: 5, Leases: []balance.Lease{
		{Name: "a", UID: "a", Duration: time.Minute, Answer: v1alpha1.Answer{RingUID: "ring", Epoch: 4, Held: pin}},
		{Name: "b", UID: "b", Duration: time.Minute, Pool: "big"},
	}}
	state.Table = balance.Next(state).Table
	state.Leases[0].Answer.Epoch, state.Leases[1].Answer = 5, v1alpha1.Answer{RingUID: "ring", Epoch: 5}
	state.Layout = placement.Layout{Pinned: pin, Pools: []placement.Pool{{Name: "big", Partitions: pin}}}
	if table := balance.Next(state).Table; table.Granted() != v1alpha1.FirstPartitions(12) {
		t.Errorf("while a still holds partition 12, the table is %v", table)
	}
}
