package balance_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
)

// holdings reads the partitions of the members "0", "1" and so on, with "|" between members.
func holdings(t *testing.T, text string) map[string]set {
	current := map[string]set{}
	for i, field := range strings.Split(text, "|") {
		held, err := v1alpha1.ParsePartitionSet(field)
		if err != nil {
			t.Fatal(err)
		}
		current[fmt.Sprint(i)] = held
	}
	return current
}

// Commit 72093d8 gave these targets. On a Named ring, any other would relabel objects at an upgrade.
func TestTargetsWithoutWeights(t *testing.T) {
	for name, c := range map[string]struct {
		partitions    int
		current, want string
	}{
		"a new table": {360, "||", "0-119|120-239|240-359"},
		"a join":      {360, "0-119|120-239|240-359|", "0-89|120-209|240-329|90-119,210-239,330-359"},
		"a leave": {
			360, "0-89|120-209|90-119,210-239,330-359", "0-89,240-269|120-209,270-299|90-119,210-239,300-359",
		},
		"the fullest keeps the extra":  {10, "|0-1|2-9", "7-9|0-1,6|2-5"},
		"an even table stays":          {10, "0-2|3-6|7-9", "0-2|3-6|7-9"},
		"more members than partitions": {2, "||1", "0||1"},
		"partitions out of range":      {3, "0,100-102|1-2", "0,2|1"},
		"three join at once":           {1024, "0-511|512-1023|||", "0-204|512-716|205-409|410-511,717-819|820-1023"},
	} {
		if got := (balance.Weights{}).Target(c.partitions, holdings(t, c.current)); !maps.Equal(got, holdings(t, c.want)) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

// stateWith returns a state whose Ring balances by objects, of which each partition has its cost.
func stateWith(partitions int, weights balance.Weights) balance.State {
	counted, layout := &load.Report{Partitions: map[int]load.Amount{}}, placement.Layout{ShardWeights: map[string]int32{}}
	for p := range partitions {
		counted.Partitions[p] = load.Amount{Objects: max(weights.Costs[p], 1)}
	}
	for name, capacity := range weights.Capacities {
		layout.ShardWeights[name] = int32(capacity)
	}
	if weights.Costs != nil {
		layout.BalanceBy = v1alpha1.BalanceByObjects
	}
	return balance.State{Partitions: partitions, Table: table.Table{Epoch: 1}, Layout: layout, Counted: counted}
}

func TestWeightsInTheStateShapeTheTable(t *testing.T) {
	double := balance.Weights{Capacities: map[string]int64{"0": 2}}
	for name, c := range map[string]struct {
		weights balance.Weights
		problem string
		want    []int
	}{
		"capacities":             {double, "", []int{180, 90, 90}},
		"no member can serve":    {double, "x", []int{180, 90, 90}},
		"costs":                  {balance.Weights{Costs: map[int]int64{7: 61}}, "", []int{80, 140, 140}},
		"a cost above any share": {balance.Weights{Costs: map[int]int64{7: 5000}}, "", []int{1, 180, 179}},
	} {
		state := stateWith(360, c.weights)
		for _, member := range []string{"0", "1", "2"} {
			state.Leases = append(state.Leases, balance.Lease{Name: member, Duration: time.Minute, NotServing: c.problem})
		}
		var got []int
		for _, row := range balance.Next(state).Table.Rows {
			got = append(got, row.Partitions.Len())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the members hold %v partitions, want %v", name, got, c.want)
		}
	}
}

func TestValuesBelowOneCountAsOne(t *testing.T) {
	weights := balance.Weights{Capacities: map[string]int64{"0": 0, "1": -3}, Costs: map[int]int64{0: 0, 1: -9}}
	if got, want := weights.Target(360, holdings(t, "||")), holdings(t, "0-119|120-239|240-359"); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestACostlyPartitionDoesNotKeepTheOthersUneven(t *testing.T) {
	target := balance.Weights{Costs: map[int]int64{0: 5000}}.Target(10, holdings(t, "0|1-9||"))
	if want := holdings(t, "0|1-3|4-6|7-9"); !maps.Equal(target, want) {
		t.Errorf("got %v, want %v", target, want)
	}
}

func TestHugeWeightsDoNotOverflow(t *testing.T) {
	weights, current := balance.Weights{Capacities: map[string]int64{}, Costs: map[int]int64{}}, map[string]set{}
	for i := range v1alpha1.MaxMembers {
		weights.Capacities[fmt.Sprint(i)], weights.Costs[i], current[fmt.Sprint(i)] = math.MaxInt64, math.MaxInt64, set{}
	}
	current["0"] = v1alpha1.FirstPartitions(v1alpha1.MaxPartitions)
	for name, held := range weights.Target(v1alpha1.MaxPartitions, current) {
		if held.Len() != 1 {
			t.Fatalf("member %s holds %s", name, held)
		}
	}
}

// scenario is an input of Target with every weight given.
type scenario struct {
	balance.Weights
	current map[string]set
}

func drawScenario(t *rapid.T, maxCost int64) scenario {
	s := scenario{balance.Weights{Capacities: map[string]int64{}, Costs: map[int]int64{}}, map[string]set{}}
	held := make([]set, 1+rapid.IntRange(1, 8).Draw(t, "members")) // The last set has no holder.
	for p := range rapid.IntRange(1, 80).Draw(t, "partitions") {
		s.Costs[p] = rapid.Int64Range(1, maxCost).Draw(t, "cost")
		held[rapid.IntRange(0, len(held)-1).Draw(t, "holder")].Insert(p)
	}
	for i := range len(held) - 1 {
		s.current[fmt.Sprint(i)], s.Capacities[fmt.Sprint(i)] = held[i], rapid.Int64Range(1, 5).Draw(t, "capacity")
	}
	return s
}

func (s scenario) load(partitions set) (sum float64) {
	for p := range partitions.All() {
		sum += float64(s.Costs[p])
	}
	return sum
}

func (s scenario) share(name string) float64 {
	var total int64
	for member := range s.current {
		total += s.Capacities[member]
	}
	return s.load(v1alpha1.FirstPartitions(len(s.Costs))) * float64(s.Capacities[name]) / float64(total)
}

func (s scenario) largestCost() float64 {
	return float64(slices.Max(slices.Collect(maps.Values(s.Costs))))
}

func TestLoadsFollowCapacitiesAndThenStay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t, rapid.SampledFrom([]int64{1, 4, 1000}).Draw(t, "most"))
		target := s.Target(len(s.Costs), s.current)
		var all set
		for name := range s.current {
			if !all.Intersection(target[name]).IsEmpty() {
				t.Fatalf("a partition has two holders: %v", target)
			}
			all = all.Union(target[name])
			if load := s.load(target[name]); math.Abs(load-s.share(name)) >= s.largestCost() {
				t.Fatalf("member %s has load %v for a share of %v", name, load, s.share(name))
			}
		}
		if all != v1alpha1.FirstPartitions(len(s.Costs)) {
			t.Fatalf("only %s have a holder", all)
		}
		if again := s.Target(len(s.Costs), target); !maps.Equal(again, target) {
			t.Fatalf("the target moves again, from %v to %v", target, again)
		}
	})
}

func TestWithEqualCostsNoMemberBothGainsAndLoses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t, 1)
		for name, held := range s.Target(len(s.Costs), s.current) {
			if was := s.current[name]; !held.Difference(was).IsEmpty() && !was.Difference(held).IsEmpty() {
				t.Fatalf("member %s goes from %s to %s", name, was, held)
			}
		}
	})
}

// Whatever members hold beyond their shares has to move. Evening out the rest takes less than one
// largest cost for each member.
func TestLittleMoreMovesThanHasTo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t, rapid.SampledFrom([]int64{1, 4, 1000}).Draw(t, "most"))
		var moved, beyond float64
		for name, held := range s.Target(len(s.Costs), s.current) {
			moved += s.load(s.current[name].Difference(held))
			beyond += max(s.load(s.current[name])-s.share(name), 0)
		}
		if moved >= beyond+float64(len(s.current))*s.largestCost() {
			t.Fatalf("a cost of %v moves, where members hold %v beyond their shares", moved, beyond)
		}
	})
}

func TestTheOrderOfRowsAndLeasesDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t, 4)
		state := stateWith(len(s.Costs), s.Weights)
		for _, name := range slices.Sorted(maps.Keys(s.current)) {
			state.Table.Rows = append(state.Table.Rows, table.Row{
				Name: name, LeaseUID: types.UID(name), Partitions: s.current[name],
			})
			state.Leases = append(state.Leases, balance.Lease{Name: name, UID: types.UID(name), Duration: time.Minute})
		}
		want := balance.Next(state).Table.Rows
		state.Table.Rows, state.Leases = rapid.Permutation(state.Table.Rows).Draw(t, "rows"), rapid.Permutation(state.Leases).
			Draw(t, "leases")
		if got := balance.Next(state).Table.Rows; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// BenchmarkTarget shares 1,024 partitions among 100 members.
func BenchmarkTarget(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	weighted, empty := balance.Weights{Capacities: map[string]int64{}, Costs: map[int]int64{}}, map[string]set{}
	for i := range 100 {
		empty[fmt.Sprint(i)], weighted.Capacities[fmt.Sprint(i)] = set{}, 1+random.Int64N(4)
	}
	for p := range v1alpha1.MaxPartitions {
		weighted.Costs[p] = 1 + random.Int64N(10_000)
	}
	for kind, weights := range map[string]balance.Weights{"even": {}, "weighted": weighted} {
		skewed, others := maps.Clone(empty), maps.Clone(empty)
		skewed["0"] = v1alpha1.FirstPartitions(v1alpha1.MaxPartitions)
		delete(others, "0")
		joined := weights.Target(v1alpha1.MaxPartitions, others)
		joined["0"] = set{}
		for start, current := range map[string]map[string]set{"new": empty, "join": joined, "one holds all": skewed} {
			b.Run(kind+"/"+start, func(b *testing.B) {
				var target map[string]set
				for b.Loop() {
					target = weights.Target(v1alpha1.MaxPartitions, current)
				}
				moved := 0
				for name, held := range current {
					moved += held.Difference(target[name]).Len()
				}
				b.ReportMetric(float64(moved), "moved")
			})
		}
	}
}
