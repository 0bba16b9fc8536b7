package liveness

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
)

// renewal is a Lease's last one: when its holder says it was, and when it was by this server's clock.
type renewal struct{ stated, seen time.Time }

// next trusts the holder's clock only for a Lease that it sees for the first time. Otherwise each restart of
// the server would take a dead shard for a live one, and move objects back to it.
func (r renewal) next(stated, now time.Time) renewal {
	switch {
	case stated.Equal(r.stated):
		return r
	case r.seen.IsZero() && stated.Before(now):
		return renewal{stated, now.Add(stated.Sub(now))}
	default:
		return renewal{stated, now}
	}
}

// Monitor notes when Leases are renewed. It runs on every replica, so that a new leader already knows.
type Monitor struct {
	renewals syncmap.Map[types.UID, renewal]
}

// NewMonitor returns a Monitor of the Leases in a cache.
func NewMonitor(ctx context.Context, c cache.Cache) (*Monitor, error) {
	m := &Monitor{}
	return m, WatchLeases(ctx, c, func(lease *coordinationv1.Lease) { m.expiry(lease) }, m.renewals.Delete)
}

// WatchLeases calls changed for each version of each Lease in a cache, and deleted once a Lease has gone.
func WatchLeases(ctx context.Context, c cache.Cache, changed func(*coordinationv1.Lease), deleted func(types.UID)) error {
	informer, err := c.GetInformer(ctx, &coordinationv1.Lease{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(obj.(*coordinationv1.Lease)) },
		UpdateFunc: func(_, obj any) { changed(obj.(*coordinationv1.Lease)) },
		DeleteFunc: func(obj any) {
			if unknown, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = unknown.Obj
			}
			deleted(obj.(*coordinationv1.Lease).UID)
		},
	})
	return err
}

// expiry notes a Lease's renewal, and returns when that runs out.
func (m *Monitor) expiry(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	var last renewal
	m.renewals.Update(lease.UID, func(known renewal) renewal {
		last = known.next(lease.Spec.RenewTime.Time, time.Now())
		return last
	})
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return time.Time{}
	}
	return last.seen.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
}

// Read lists the Leases of a Ring that has spec.members.liveness. Each shard's are in the order of their names.
func (m *Monitor) Read(ctx context.Context, reader client.Reader, ring *v1alpha1.Ring) (Leases, error) {
	members := ring.Spec.Members
	var list coordinationv1.LeaseList
	if err := reader.List(ctx, &list, client.InNamespace(members.Liveness.Namespace), client.HasLabels{members.Label}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b coordinationv1.Lease) int { return strings.Compare(a.Name, b.Name) })
	leases := Leases{}
	for _, lease := range list.Items {
		shard := lease.Labels[members.Label]
		leases[shard] = append(leases[shard], Lease{Name: lease.Name, Expires: m.expiry(&lease)})
	}
	return leases, nil
}

// Follows reports whether a Lease is one of those that Read returns for a Ring.
func Follows(ring *v1alpha1.Ring, lease client.Object) bool {
	members := ring.Spec.Members
	return members.Liveness != nil && members.Liveness.Namespace == lease.GetNamespace() && lease.GetLabels()[members.Label] != ""
}
