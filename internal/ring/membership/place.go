package membership

import (
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

// Place is where an object is reconciled.
type Place struct {
	Partition int
	// Shard is empty unless the Ring has a shard label and a live shard.
	Shard string
}

// String says where an object is, for a message.
func (p Place) String() string {
	if p.Shard != "" {
		return "on shard " + p.Shard
	}
	return "in partition " + strconv.Itoa(p.Partition)
}

// Labels are the keys of the labels that give an object's Place, and that ask its holder to let go.
type Labels struct {
	PartitionLabel, DrainLabel, QuarantineLabel string
	// ShardLabel is empty unless members select their objects by their own name. ShardDrainLabel is
	// empty unless those members also answer drains.
	ShardLabel, ShardDrainLabel string
	// Keys give the value of PartitionLabel.
	Keys placement.Keys
}

// PlaceOf returns the place that an object's labels give. It is not ok without a partition of this Ring.
func (l Labels) PlaceOf(on labels.Set) (place Place, ok bool) {
	p, ok := v1alpha1.ParsePartition(on[l.PartitionLabel])
	return Place{Partition: p, Shard: on[l.ShardLabel]}, ok && l.Keys.Valid.Has(p)
}

// SetPlace writes a place into an object's labels.
func (l Labels) SetPlace(on labels.Set, place Place) {
	on[l.PartitionLabel] = strconv.Itoa(place.Partition)
	if place.Shard != "" {
		on[l.ShardLabel] = place.Shard
	}
}

// DrainRequested reports whether an object waits for its holder to let go.
func (l Labels) DrainRequested(on labels.Set) bool {
	return on.Has(l.ShardDrainLabel) || on[l.DrainLabel] == v1alpha1.DrainRequested
}

// IsQuarantined reports whether an object is to be kept from every member. Named shards have no quarantine.
func (l Labels) IsQuarantined(on labels.Set) bool {
	return l.ShardLabel == "" && on.Has(l.QuarantineLabel)
}
