package member

import (
	"cmp"
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/request"
)

// endedRetention is long enough for every replica that stands by to see that a Lease has ended.
const endedRetention = 10 * time.Second

// rivals times the other replicas' Leases by the local clock, as the coordinator does in a Ring. The zero value is ready for use.
type rivals struct{ seen map[types.UID]*rival }

type rival struct {
	lease                     *coordinationv1.Lease
	firstSeen, unchangedSince time.Time
	// wasElected is set for an election's Lease that stayed live. A candidate that loses ends its Lease at once.
	wasElected, vanished bool
}

// rivalLeases are the Leases whose holders may be working, those to fence, and those to delete.
type rivalLeases struct{ live, expired, ended []*coordinationv1.Lease }

// observe takes all the Leases that a consistent list has found. now must be read after the list.
func (r *rivals) observe(now time.Time, leases []coordinationv1.Lease) (found rivalLeases) {
	previous := r.seen
	r.seen = make(map[types.UID]*rival, len(leases))
	for i := range leases {
		lease, seen := &leases[i], previous[leases[i].UID]
		if seen == nil {
			seen = &rival{firstSeen: now, unchangedSince: now}
		} else if seen.vanished || seen.lease.ResourceVersion != lease.ResourceVersion {
			seen.unchangedSince = now
		}
		held := ptr.Deref(lease.Spec.HolderIdentity, "") != ""
		seen.lease, seen.vanished, seen.wasElected = lease, false, held && forElection(lease) && now.Sub(seen.firstSeen) >= pollInterval
		r.seen[lease.UID] = seen
		switch {
		case held && seen.ranOut(now):
			found.expired = append(found.expired, lease)
		case held:
			found.live = append(found.live, lease)
		case now.Sub(seen.unchangedSince) >= endedRetention:
			found.ended = append(found.ended, lease)
		}
	}
	// The holder of a Lease that somebody has deleted goes on until its next renewal.
	for uid, seen := range previous {
		if r.seen[uid] != nil || !seen.wasElected {
			continue
		}
		if !seen.vanished {
			seen.vanished, seen.unchangedSince = true, now
		}
		if !seen.ranOut(now) {
			r.seen[uid], found.live = seen, append(found.live, seen.lease)
		}
	}
	return found
}

func (r *rival) ranOut(now time.Time) bool {
	seconds := min(ptr.Deref(r.lease.Spec.LeaseDurationSeconds, 0), v1alpha1.MaxLeaseDurationSeconds)
	return now.Sub(r.unchangedSince) >= time.Duration(seconds)*time.Second
}

// listRivals lists the Leases of the election, and those of the latest Ring's members if they are elsewhere.
func (m *Member) listRivals(ctx context.Context, ring *v1alpha1.Ring) ([]coordinationv1.Lease, error) {
	list := func(namespace string) ([]coordinationv1.Lease, error) {
		leases := &coordinationv1.LeaseList{}
		err := m.client.List(ctx, leases, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.LabelRing: m.opts.Ring})
		return leases.Items, err
	}
	e := &m.election
	if ring != nil {
		e.ringNamespace = cmp.Or(m.leaseNamespace(ring), e.ringNamespace)
	}
	leases, err := list(m.opts.ElectionNamespace)
	if err != nil || e.ringNamespace == "" || e.ringNamespace == m.opts.ElectionNamespace {
		return leases, err
	}
	members, err := list(e.ringNamespace)
	if !apierrors.IsForbidden(err) {
		e.forbiddenSince = time.Time{}
	} else if e.forbiddenSince = cmp.Or(e.forbiddenSince, time.Now()); time.Since(e.forbiddenSince) > m.opts.LeaseDuration {
		err = nil // The other replicas have the same rights, so their Leases there have run out.
	}
	if err == nil && ring == nil && len(members) == 0 {
		e.ringNamespace = ""
	}
	return append(leases, members...), err
}

// liveRivals returns the Leases, other than the one named, whose holders may be working. In the
// coordinator's place, it fences those that have run out, and deletes those that ended long ago.
func (m *Member) liveRivals(ctx context.Context, ring *v1alpha1.Ring, own string) ([]*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()
	others, err := m.listRivals(ctx, ring)
	if err != nil {
		return nil, err
	}
	others = slices.DeleteFunc(others, func(lease coordinationv1.Lease) bool { return lease.Name == own })
	found := m.election.rivals.observe(time.Now(), others)
	for _, lease := range found.expired {
		fenced := lease.DeepCopy()
		// The update conflicts if the Lease has been renewed since.
		if fenced.Spec.HolderIdentity = nil; m.client.Update(ctx, fenced) != nil {
			found.live = append(found.live, lease)
		} else {
			delete(m.election.rivals.seen, lease.UID)
		}
	}
	for _, lease := range found.ended {
		if ring == nil {
			_ = m.client.Delete(ctx, lease, client.Preconditions{UID: &lease.UID}) // Members need not have this right.
		}
	}
	return found.live, nil
}
