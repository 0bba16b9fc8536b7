package placement

import (
	"cmp"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Pins returns the pinned keys that a Ring's status should list, by partition: those that it lists, and the spec's
// new keys at the lowest free numbers. Writing the result to the status does not change it, so the webhook need
// not wait for that. A key gets no pin while no number is free.
func Pins(ring *v1alpha1.Ring) []v1alpha1.PinnedKey {
	var pins []v1alpha1.PinnedKey
	taken, pinned := v1alpha1.FirstPartitions(int(ring.Spec.Partitions)), map[string]bool{}
	add := func(key string, partition int) {
		if !pinned[key] && partition >= 0 && partition < v1alpha1.MaxPartitions && !taken.Has(partition) {
			taken.Insert(partition)
			pins, pinned[key] = append(pins, v1alpha1.PinnedKey{Key: key, Partition: int32(partition)}), true
		}
	}
	for _, pin := range ring.Status.PinnedKeys {
		add(pin.Key, int(pin.Partition))
	}
	free := 0
	for _, pool := range poolsOf(ring) {
		for _, key := range pool.Keys {
			for taken.Has(free) {
				free++
			}
			add(key, free)
		}
	}
	slices.SortFunc(pins, func(a, b v1alpha1.PinnedKey) int { return cmp.Compare(a.Partition, b.Partition) })
	return pins
}

// Keys maps the keys of one Ring to partitions.
type Keys struct {
	// Valid has every partition that an object may be in, including those of keys that are no longer pinned.
	Valid v1alpha1.PartitionSet

	hashed int
	pinned map[string]int
}

// KeysOf returns the Keys of a Ring.
func KeysOf(ring *v1alpha1.Ring) Keys {
	k := Keys{
		Valid: v1alpha1.FirstPartitions(int(ring.Spec.Partitions)), hashed: int(ring.Spec.Partitions),
		pinned: map[string]int{},
	}
	inSpec := map[string]bool{}
	for _, pool := range poolsOf(ring) {
		for _, key := range pool.Keys {
			inSpec[key] = true
		}
	}
	for _, pin := range Pins(ring) {
		k.Valid.Insert(int(pin.Partition))
		if inSpec[pin.Key] {
			k.pinned[pin.Key] = int(pin.Partition)
		}
	}
	return k
}

// PartitionOf returns the partition in which the objects of a key belong.
func (k Keys) PartitionOf(key string) int {
	if partition, ok := k.pinned[key]; ok {
		return partition
	}
	return v1alpha1.PartitionOf(key, k.hashed)
}

func poolsOf(ring *v1alpha1.Ring) []v1alpha1.Pool {
	if ring.Spec.Placement == nil {
		return nil
	}
	return ring.Spec.Placement.Pools
}
