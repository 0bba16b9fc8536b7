package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

type pool = v1alpha1.Pool

func ringWith(partitions int32, pools ...pool) *v1alpha1.Ring {
	return &v1alpha1.Ring{Spec: v1alpha1.RingSpec{Partitions: partitions, Placement: &v1alpha1.Placement{Pools: pools}}}
}

func TestPinsStayWhereTheyAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ring := ringWith(rapid.SampledFrom([]int32{1, 360, 1021, 1024}).Draw(t, "partitions"))
		for range 5 {
			keys := rapid.SliceOfDistinct(rapid.StringMatching("[a-f]"), rapid.ID).Draw(t, "keys")
			ring.Spec.Placement.Pools = []pool{{Name: "x", Keys: keys[:len(keys)/2]}, {Name: "y", Keys: keys[len(keys)/2:]}}
			pins, before := placement.Pins(ring), placement.KeysOf(ring)
			for _, pin := range ring.Status.PinnedKeys {
				if !slices.Contains(pins, pin) {
					t.Fatalf("%v is not among %v", pin, pins)
				}
			}
			for i, pin := range pins {
				if pin.Partition < ring.Spec.Partitions || pin.Partition >= v1alpha1.MaxPartitions ||
					(i > 0 && pin.Partition <= pins[i-1].Partition) {
					t.Fatalf("got %v", pins)
				}
			}
			ring.Status.PinnedKeys = pins
			if !slices.Equal(placement.Pins(ring), pins) {
				t.Fatalf("once written, %v become %v", pins, placement.Pins(ring))
			}
			full := int(ring.Spec.Partitions)+len(pins) == v1alpha1.MaxPartitions
			for key := range strings.SplitSeq("abcdef", "") {
				got, hashed := placement.KeysOf(ring).PartitionOf(key), v1alpha1.PartitionOf(key, int(ring.Spec.Partitions))
				if pinned := slices.Contains(keys, key); got != before.PartitionOf(key) || (!pinned && got != hashed) ||
					(pinned && got == hashed && !full) {
					t.Fatalf("key %s is in partition %d, with the pins %v", key, got, pins)
				}
			}
			// The coordinator drops the pins that are no longer needed, at any time.
			ring.Status.PinnedKeys = slices.DeleteFunc(pins, func(pin v1alpha1.PinnedKey) bool {
				return !slices.Contains(keys, pin.Key) && rapid.Bool().Draw(t, "dropped")
			})
		}
	})
}

func TestImpossiblePinsInTheStatusAreReplaced(t *testing.T) {
	ring := ringWith(10, pool{Name: "x", Keys: []string{"a", "b", "c", "d"}})
	ring.Status.PinnedKeys = []v1alpha1.PinnedKey{
		{Key: "a", Partition: 3}, {Key: "b", Partition: 11}, {Key: "c", Partition: 11}, {Key: "b", Partition: 20},
		{Key: "d", Partition: 5000},
	}
	if got, want := fmt.Sprint(placement.Pins(ring)), "[{a 10} {b 11} {c 12} {d 13}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnUnpinnedPartitionIsHeldUntilTheBackfillIsDone(t *testing.T) {
	ring := ringWith(10, pool{Name: "x", Keys: []string{"b"}})
	ring.Generation, ring.Status.PinnedKeys = 2, []v1alpha1.PinnedKey{{Key: "a", Partition: 10}}
	for generation, want := range map[int64]string{1: "10-11", 2: "11"} {
		ring.Status.Conditions = []metav1.Condition{
			{Type: v1alpha1.ConditionBackfilled, Reason: v1alpha1.ReasonUpToDate, ObservedGeneration: generation},
		}
		if got := placement.Of(ring); got.Pinned.String() != want || got.Pools[0].Partitions.String() != "11" {
			t.Errorf("backfilled for generation %d: got %v, want %s pinned", generation, got, want)
		}
	}
}

// With any other choice, an upgrade would give a canary other objects.
func TestThePartitionsOfAPercent(t *testing.T) {
	for _, c := range []struct {
		ring *v1alpha1.Ring
		want string
	}{
		{
			ringWith(360, pool{Name: "canary", Percent: 5}),
			"13,17,35,58,83,134,136,138,144,216,243,286,302,309,312,334,353,357",
		},
		{ringWith(10, pool{Name: "canary", Percent: 1}), "8"},
		{ringWith(10, pool{Name: "b", Percent: 50}, pool{Name: "a", Percent: 50}), "1-3,8-9 0,4-7"},
	} {
		var got []string
		for _, pool := range placement.Of(c.ring).Pools {
			got = append(got, pool.Partitions.String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("got %q, want %q", strings.Join(got, " "), c.want)
		}
	}
}

func TestAPoolThatGrowsKeepsItsPartitions(t *testing.T) {
	var had v1alpha1.PartitionSet
	for percent := int32(1); percent <= 100; percent++ {
		has := placement.Of(ringWith(200, pool{Name: "canary", Percent: percent}, pool{
			Name: "big", Keys: []string{"a"},
		})).Pools[1].Partitions
		if has.Len() != 2*int(percent) || !had.Difference(has).IsEmpty() {
			t.Fatalf("at %d%%, the pool goes from %s to %s", percent, had, has)
		}
		had = has
	}
}

func TestBalanceOf(t *testing.T) {
	ring := &v1alpha1.Ring{}
	if by, interval := placement.BalanceOf(ring); by != v1alpha1.BalanceByPartitions || interval != time.Minute {
		t.Errorf("by default, got %s and %s", by, interval)
	}
	ring.Spec.Members.Type = v1alpha1.MembersNamed
	ring.Spec.Placement = &v1alpha1.Placement{BalanceBy: v1alpha1.BalanceByWork, Interval: &metav1.Duration{}}
	if by, interval := placement.BalanceOf(ring); by != v1alpha1.BalanceByObjects || interval != time.Second {
		t.Errorf("for Work on a Named ring with no interval, got %s and %s", by, interval)
	}
}

func TestValidate(t *testing.T) {
	withMembers := func(ring *v1alpha1.Ring, weights map[string]int32, names ...string) *v1alpha1.Ring {
		ring.Spec.Members.Weights, ring.Spec.Members.Names = weights, names
		if len(names) > 0 {
			ring.Spec.Members.Type = v1alpha1.MembersNamed
		}
		return ring
	}
	var many []string
	for i := range v1alpha1.MaxMembers {
		many = append(many, fmt.Sprint(i))
	}
	a, b := []string{"a"}, []string{"b"}
	for want, ring := range map[string]*v1alpha1.Ring{
		`<nil>`: withMembers(ringWith(1023, pool{Name: "x", Keys: a, Names: b}, pool{Name: "y", Percent: 100, Names: a}),
			map[string]int32{"a": 2, "b": 2}, "a"),
		`spec.placement.pools[1].percent: Invalid value: "41": brings the pools ` +
			`to 101%`: ringWith(10, pool{Name: "x", Percent: 60}, pool{Name: "y", Percent: 41}, pool{Name: "z", Keys: a}),
		`spec.placement.pools[1].keys[0]: Invalid value: "a": is already ` +
			`in pool x`: ringWith(10, pool{Name: "x", Keys: a}, pool{Name: "y", Keys: a}),
		`spec.placement.pools[0].keys[1]: Invalid value: "b": spec.partitions and the pinned keys must add up to at ` +
			`most 1024`: ringWith(1023, pool{Name: "x", Keys: []string{"a", "b", "c"}}),
		`spec.placement.pools[0].names[0]: Invalid value: "a": is only for members.type Named: other members name their ` +
			`pool themselves`: ringWith(10, pool{Name: "x", Names: a}),
		`spec.placement.pools[1].names[0]: Invalid value: "b": is already ` +
			`in pool x`: withMembers(ringWith(10, pool{Name: "x", Names: b}, pool{Name: "y", Names: b}), nil, "a"),
		`spec.placement.pools: Invalid value: "1025": their names and members.names must add up to at most ` +
			`1024 shards`: withMembers(ringWith(10, pool{Name: "x", Names: b}), nil, many...),
		`spec.members.weights: Invalid value: "a": is only for type Named: other members state their weight ` +
			`themselves`: withMembers(ringWith(10), map[string]int32{"a": 2}),
		`spec.placement.pools[0].names: Required value: a pool of a Named ring has no other way to ` +
			`get shards`: withMembers(ringWith(10, pool{Name: "x", Keys: a}), nil, "a"),
		`spec.placement.pools[0].whenEmpty: Invalid value: "Wait": is not for a Builtin ring, where objects with no holder ` +
			`could not be deleted`: ringWith(10, pool{Name: "x", Keys: a, WhenEmpty: v1alpha1.EmptyPoolWait}),
		`spec.members.weights: Invalid value: "b": is not the name of ` +
			`a shard`: withMembers(ringWith(10), map[string]int32{"b": 2}, "a"),
	} {
		if got := fmt.Sprint(placement.Validate(ring).ToAggregate()); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
