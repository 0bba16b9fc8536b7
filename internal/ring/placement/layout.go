// Package placement reads a Ring's spec.placement: which keys are pinned, which partitions each pool has, and
// what the members are balanced by. It does no I/O.
package placement

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Layout is what a Ring's placement asks of the table. The zero value asks for nothing.
type Layout struct {
	// Pinned are the partitions above spec.partitions that need a holder.
	Pinned v1alpha1.PartitionSet
	// Pools are in the order of their names, and share no partition.
	Pools []Pool
	// ShardPools and ShardWeights are by the name of a Named shard.
	ShardPools   map[string]string
	ShardWeights map[string]int32
	// Cordoned names the Pods and members that get no share.
	Cordoned []string

	BalanceBy v1alpha1.BalanceMeasure
	Interval  time.Duration
}

// Pool is one of a Ring's pools.
type Pool struct {
	Name       string
	Partitions v1alpha1.PartitionSet
	// Waits is whether its partitions stay unassigned while it has no member.
	Waits bool
}

// ByLoad reports whether shares follow measured load, and not the number of partitions.
func (l Layout) ByLoad() bool {
	return l.BalanceBy == v1alpha1.BalanceByObjects || l.BalanceBy == v1alpha1.BalanceByWork
}

// IsCordoned reports whether a member gets no share. pod may be empty.
func (l Layout) IsCordoned(member, pod string) bool {
	return slices.Contains(l.Cordoned, member) || slices.Contains(l.Cordoned, pod)
}

// CanSucceed reports whether a member of one pool could get the partitions that the last member of another leaves. The
// empty name is no pool.
func (l Layout) CanSucceed(successor, pool string) bool {
	waits := slices.ContainsFunc(l.Pools, func(p Pool) bool { return p.Name == pool && p.Waits })
	return successor == pool || (successor == "" && !waits)
}

// Of returns the Layout of a Ring. Where pools overlap, which Validate refuses, the first by name wins.
func Of(ring *v1alpha1.Ring) Layout {
	l := Layout{ShardPools: map[string]string{}, ShardWeights: ring.Spec.Members.Weights}
	l.Cordoned = strings.FieldsFunc(ring.Annotations[v1alpha1.AnnotationCordoned], func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	})
	l.BalanceBy, l.Interval = BalanceOf(ring)
	keys, free := KeysOf(ring), v1alpha1.FirstPartitions(int(ring.Spec.Partitions))
	for _, spec := range slices.SortedFunc(slices.Values(poolsOf(ring)), func(a, b v1alpha1.Pool) int {
		return cmp.Compare(a.Name, b.Name)
	}) {
		pool := Pool{Name: spec.Name, Waits: spec.WhenEmpty == v1alpha1.EmptyPoolWait}
		if spec.Percent > 0 {
			pool.Partitions = choose(spec.Name, free, max(1, int(math.Round(float64(ring.Spec.Partitions*spec.Percent)/100))))
			free = free.Difference(pool.Partitions)
		}
		for _, key := range spec.Keys {
			if partition, ok := keys.pinned[key]; ok && !l.Pinned.Has(partition) {
				pool.Partitions.Insert(partition)
				l.Pinned.Insert(partition)
			}
		}
		for _, shard := range spec.Names {
			l.ShardPools[shard] = cmp.Or(l.ShardPools[shard], spec.Name)
		}
		l.Pools = append(l.Pools, pool)
	}
	// The partition of a key that is no longer pinned needs a holder to answer the drains of its objects.
	backfilled := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBackfilled)
	if backfilled == nil || backfilled.ObservedGeneration != ring.Generation ||
		backfilled.Reason != v1alpha1.ReasonUpToDate {
		l.Pinned = keys.Valid.Difference(v1alpha1.FirstPartitions(int(ring.Spec.Partitions)))
	}
	return l
}

// BalanceOf returns what a Ring's members are balanced by, and how often.
func BalanceOf(ring *v1alpha1.Ring) (v1alpha1.BalanceMeasure, time.Duration) {
	by, interval := v1alpha1.BalanceByPartitions, v1alpha1.DefaultBalanceInterval
	if spec := ring.Spec.Placement; spec != nil {
		by = cmp.Or(spec.BalanceBy, by)
		if spec.Interval != nil {
			interval = max(spec.Interval.Duration, time.Second)
		}
	}
	if by == v1alpha1.BalanceByWork && ring.Spec.Members.Type == v1alpha1.MembersNamed {
		by = v1alpha1.BalanceByObjects
	}
	return by, interval
}

// choose returns the n partitions that rank highest for a pool. A pool that grows therefore keeps those that it had.
func choose(pool string, from v1alpha1.PartitionSet, n int) (chosen v1alpha1.PartitionSet) {
	var rank [v1alpha1.MaxPartitions]int
	for p := range from.All() {
		rank[p] = v1alpha1.PartitionOf(pool+"/"+strconv.Itoa(p), math.MaxInt32)
	}
	ranked := slices.SortedStableFunc(from.All(), func(p, q int) int { return cmp.Compare(rank[q], rank[p]) })
	for _, p := range ranked[:min(n, len(ranked))] {
		chosen.Insert(p)
	}
	return chosen
}
