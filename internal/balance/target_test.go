package balance_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/table"
)

type set = v1alpha1.PartitionSet

func TestTargetIsEvenAndMovesTheLeast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions, members := rapid.IntRange(1, 40).Draw(t, "partitions"), rapid.IntRange(1, 6).Draw(t, "members")
		holdings := make([]set, members+1) // The last is nobody's.
		for p := range partitions {
			holdings[rapid.IntRange(0, members).Draw(t, "holder")].Insert(p)
		}
		current := map[string]set{}
		for i, held := range holdings[:members] {
			current[fmt.Sprint(i)] = held
		}

		target := (balance.Weights{}).Target(partitions, current)
		var all set
		var sizes []int
		kept := 0
		for name, held := range current {
			if !all.Intersection(target[name]).IsEmpty() {
				t.Fatalf("a partition has two holders: %v", target)
			}
			all = all.Union(target[name])
			sizes = append(sizes, target[name].Len())
			kept += held.Intersection(target[name]).Len()
		}
		if all != v1alpha1.FirstPartitions(partitions) || slices.Max(sizes)-slices.Min(sizes) > 1 {
			t.Fatalf("not an even sharing of everything: %v", target)
		}
		if most := mostKept(holdings[:members], partitions/members, partitions%members); kept != most {
			t.Fatalf("keeps %d partitions in place where %d could stay", kept, most)
		}
		for name, again := range (balance.Weights{}).Target(partitions, target) {
			if again != target[name] {
				t.Fatalf("the target moves again: %s from %s to %s", name, target[name], again)
			}
		}
	})
}

// mostKept tries every way to hand out the larger shares.
func mostKept(holdings []set, share, larger int) int {
	if len(holdings) == 0 {
		return 0
	}
	most := min(holdings[0].Len(), share) + mostKept(holdings[1:], share, larger)
	if larger > 0 {
		most = max(most, min(holdings[0].Len(), share+1)+mostKept(holdings[1:], share, larger-1))
	}
	return most
}

func TestNamedTableIgnoresTheOrderOfNames(t *testing.T) {
	first := balance.NextFixed(balance.State{Table: table.Table{}, FirstEpoch: 1, Partitions: 360},
		[]string{"a", "b", "c"}).Table
	if reordered := balance.NextFixed(balance.State{Table: first, FirstEpoch: 1, Partitions: 360},
		[]string{"c", "a", "b"}).Table; reordered.Epoch != 1 || !slices.Equal(reordered.Rows, first.Rows) {
		t.Errorf("reordering changed %+v to %+v", first, reordered)
	}
	if grown := balance.NextFixed(balance.State{Table: first, FirstEpoch: 1, Partitions: 360},
		[]string{"a", "b", "c", "d"}).Table; grown.Epoch != 2 || grown.Rows[3].Partitions.Len() != 90 {
		t.Errorf("a fourth name gives %+v", grown)
	}
}

func TestMembersBeyondTheLimitAreRefused(t *testing.T) {
	state := balance.State{RingUID: "ring", Partitions: 360, Table: table.Table{Epoch: 1}}
	for i := range v1alpha1.MaxMembers + 2 {
		state.Leases = append(state.Leases, balance.Lease{Name: fmt.Sprint(i), Duration: leaseDuration})
	}
	if plan := balance.Next(state); len(plan.Table.Rows) != v1alpha1.MaxMembers || len(plan.Refused) != 2 ||
		plan.Table.Granted().Len() != 360 {
		t.Errorf("%d rows, %d refused, %d granted", len(plan.Table.Rows), len(plan.Refused), plan.Table.Granted().Len())
	}
}
