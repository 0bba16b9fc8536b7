package coordinator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/stamp"
)

// lookUpTimeout keeps the search for a name from holding up a pass. One that has a table to write or a Lease to fence
// does not search.
const lookUpTimeout = time.Second

// bigKeys finds the keys that make partitions too big. Members know no keys, so they name samples of the objects.
type bigKeys struct {
	rings   func(name string) *ringcache.Entry
	objects *objects.Client
	known   syncmap.Map[string, map[int]bigKey] // by Ring and partition
}

type bigKey struct {
	key      string
	lookedUp time.Time
}

// describe names the key of each partition that is too big, or else the partition. It looks again once in each
// interval.
func (b *bigKeys) describe(
	ctx context.Context, ring *v1alpha1.Ring, state balance.State, plan balance.Plan,
) (lines []string) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	urgent := len(plan.Fence) > 0 || plan.Table.Epoch != state.Table.Epoch
	last, known := b.known.Get(ring.Name), map[int]bigKey{}
	for _, p := range slices.Sorted(slices.Values(plan.Balance.TooBig)) {
		found := last[p]
		if !urgent && time.Since(found.lookedUp) >= state.Layout.Interval {
			found = bigKey{b.commonest(ctx, ring.Name, p, samplesOf(state, p), found.key), time.Now()}
		}
		known[p] = found
		if found.key == "" {
			lines = append(lines, fmt.Sprint("partition ", p))
		} else {
			lines = append(lines, fmt.Sprintf("key %.200q in partition %d", found.key, p))
		}
	}
	b.known.Set(ring.Name, known)
	return lines
}

func samplesOf(state balance.State, partition int) []string {
	if state.Counted != nil {
		return state.Counted.Samples[partition]
	}
	for _, lease := range state.Leases {
		if lease.Load != nil && state.Table.RowOf(lease.UID).Partitions.Has(partition) {
			return lease.Load.Samples[partition]
		}
	}
	return nil
}

// commonest returns the key that most of the samples have. The last answer stays for as long as any has it, so
// that one unlucky draw does not change the Ring's status.
func (b *bigKeys) commonest(
	ctx context.Context, ring string, partition int, samples []string, last string,
) (key string) {
	entry, votes := b.rings(ring), map[string]int{}
	if entry == nil {
		return last
	}
	for _, sample := range samples[:min(len(samples), load.Samples)] {
		if found := b.keyOf(ctx, entry.Stamper(), sample); found != "" && entry.Rules.Keys.PartitionOf(found) == partition {
			votes[found]++
			if votes[found] > votes[key] {
				key = found
			}
		}
	}
	if key == "" || votes[last] > 0 {
		return last
	}
	return key
}

// keyOf returns nothing for a dependent, and for an object that cannot be read.
func (b *bigKeys) keyOf(ctx context.Context, rules stamp.Stamper, sample string) string {
	kind, name := load.ParseSample(sample)
	i := slices.IndexFunc(rules.Resources, func(res *stamp.Resource) bool { return res.GroupKind() == kind })
	if i < 0 {
		return ""
	}
	obj, _ := b.objects.Get(ctx, rules.Resources[i].ID(name.Namespace, name.Name))
	// Whoever can write a Lease can name any object, so only one that the Ring has stamped counts.
	if obj == nil || obj.Labels[rules.PartitionLabel] == "" {
		return ""
	}
	goal, _ := rules.Goal(obj, func(stamp.Claim) (*stamp.Owner, error) { return nil, nil })
	return goal.Key
}
