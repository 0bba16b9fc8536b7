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
)

// Read lists the Leases of a Ring that has spec.members.liveness. Each shard's are in the order of their names.
func Read(ctx context.Context, reader client.Reader, clock *lease.Clock, ring *v1alpha1.Ring) (Leases, error) {
	members := ring.Spec.Members
	var list coordinationv1.LeaseList
	err := reader.List(ctx, &list, client.InNamespace(members.Liveness.Namespace), client.HasLabels{members.Label},
		client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b coordinationv1.Lease) int { return strings.Compare(a.Name, b.Name) })
	leases := Leases{}
	for _, item := range list.Items {
		shard := item.Labels[members.Label]
		leases[shard] = append(leases[shard], Lease{Name: item.Name, Expires: clock.See(&item, time.Now()).Expires})
	}
	return leases, nil
}

// Follows reports whether a Lease is one of those that Read returns for a Ring.
func Follows(ring *v1alpha1.Ring, obj client.Object) bool {
	members := ring.Spec.Members
	return members.Liveness != nil && members.Liveness.Namespace == obj.GetNamespace() &&
		obj.GetLabels()[members.Label] != ""
}
