package membership

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/table"
)

// ShardFenceHolder takes over the Lease of a Named shard that has stopped renewing it. An empty holder
// would not do: the shard's leader election would take the Lease back and carry on.
const ShardFenceHolder = v1alpha1.Domain + "/fenced"

// named is the Protocol of Named rings. The members are unmodified controllers that each select one value
// of the shard label. Their Leases, if the Ring reads any, are those of their own leader election.
type named struct {
	Labels
	selector *metav1.LabelSelector
}

func (p named) LeaseSelector() (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(p.selector)
}

func (named) ReadLease(stored *coordinationv1.Lease) balance.Lease {
	holder := lease.Holder(stored)
	read := balance.Lease{
		Name: stored.Name, UID: stored.UID, KnownByName: true, Ended: holder == "" || holder == ShardFenceHolder,
		Duration: lease.Duration(stored),
		// A shard that was frozen has to find its Lease taken. If the Lease is gone, it makes another and carries on.
		Retention: time.Hour,
	}
	switch invalid := validation.IsValidLabelValue(stored.Name); {
	case holder != stored.Name:
		read.Problem = "holderIdentity must be the Lease's own name"
	case len(invalid) > 0:
		read.Problem = "its name is not a label value: " + strings.Join(invalid, ", ")
	case read.Duration <= 0:
		read.Problem = "leaseDurationSeconds must be set"
	}
	return read
}

func (named) Fence(lease *coordinationv1.Lease) {
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = new(ShardFenceHolder), new(metav1.NowMicro())
}

func (named) Holds(member table.Row, place Place) bool { return member.Name == place.Shard }

func (p named) Move(on labels.Set, m Move) Outcome {
	from, placed := p.PlaceOf(on)
	live := m.Shards.Live(from.Shard)
	// A shard keeps what it is finalizing. A dependent is finalized by its owner's shard.
	if m.To.Shard == "" || (live && m.Deleting && !m.HasOwner) {
		m.To.Shard = from.Shard
	}
	delete(on, p.DrainLabel)

	// Shards answer drains on roots only. Dependents follow once their root is released.
	if p.ShardDrainLabel != "" && m.Root && live && from.Shard != m.To.Shard {
		on[p.ShardDrainLabel] = "true"
		if !placed {
			p.SetPlace(on, Place{Partition: m.To.Partition, Shard: from.Shard})
		}
		return Outcome{Draining: true}
	}
	delete(on, p.ShardDrainLabel)
	p.SetPlace(on, m.To)
	return Outcome{Moves: !placed || from != m.To}
}

func (p named) Release(on labels.Set) {
	delete(on, p.ShardLabel)
	delete(on, p.ShardDrainLabel)
}

func (p named) Released(on labels.Set) bool { return on[p.ShardLabel] == "" }
