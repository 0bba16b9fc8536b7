package liveness

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/ring/membership"
)

// Read judges the shards of a Ring that has spec.members.liveness, by a clock that has followed their Leases.
func Read(ctx context.Context, reader client.Reader, clock *lease.Clock, ring *v1alpha1.Ring) (Shards, error) {
	leases, err := list(ctx, reader, ring)
	now := time.Now()
	return shardsOf(ring, leases, now, func(l *coordinationv1.Lease) time.Time { return clock.See(l, now).Expires }), err
}

// ReadOnce is Read for a report. Like [lease.SeemsLive], it trusts the holders' clocks.
func ReadOnce(ctx context.Context, reader client.Reader, ring *v1alpha1.Ring, now time.Time) (Shards, error) {
	leases, err := list(ctx, reader, ring)
	return shardsOf(ring, leases, now, func(l *coordinationv1.Lease) time.Time { return lease.SeemsToExpire(l, now) }), err
}

// list returns the Leases in the order of their names, so that messages stay the same.
func list(ctx context.Context, reader client.Reader, ring *v1alpha1.Ring) ([]coordinationv1.Lease, error) {
	members := ring.Spec.Members
	var leases coordinationv1.LeaseList
	err := reader.List(ctx, &leases, client.InNamespace(members.Liveness.Namespace), client.HasLabels{members.Label},
		client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(leases.Items, func(a, b coordinationv1.Lease) int { return strings.Compare(a.Name, b.Name) })
	return leases.Items, nil
}

func shardsOf(
	ring *v1alpha1.Ring, leases []coordinationv1.Lease, now time.Time, expires func(*coordinationv1.Lease) time.Time,
) Shards {
	s := Shards{Listed: membership.Of(ring).Names, Leases: map[string][]Lease{}, Now: now}
	for _, res := range ring.Spec.Resources {
		if res.Controller != "" && !slices.Contains(s.Controllers, res.Controller) {
			s.Controllers = append(s.Controllers, res.Controller)
		}
	}
	for _, l := range leases {
		shard := l.Labels[ring.Spec.Members.Label]
		s.Leases[shard] = append(s.Leases[shard],
			Lease{Name: l.Name, Controller: l.Labels[v1alpha1.LabelComponent], Expires: expires(&l)})
	}
	return s
}

// Follows reports whether a Lease is one of those that Read returns for a Ring.
func Follows(ring *v1alpha1.Ring, obj client.Object) bool {
	members := ring.Spec.Members
	return members.Liveness != nil && members.Liveness.Namespace == obj.GetNamespace() &&
		obj.GetLabels()[members.Label] != ""
}
