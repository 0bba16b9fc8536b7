package member

import (
	"cmp"
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/lease"
)

// endedRetention is long enough for every replica that stands by to see that a Lease has ended.
const endedRetention = 10 * time.Second

// rivals times the other replicas' Leases, as the coordinator does in a Ring. The zero value is ready for use.
type rivals struct {
	clock lease.Clock
	seen  map[types.UID]rival
}

type rival struct {
	lease *coordinationv1.Lease
	// wasElected is set for an election's Lease that stayed live. A candidate that loses ends its Lease at once.
	wasElected bool
	vanished   time.Time
}

// rivalLeases are the Leases whose holders may be working, those to fence, and those to delete.
type rivalLeases struct{ live, expired, ended []*coordinationv1.Lease }

// observe takes all the Leases that a consistent list has found. now must be read after the list.
func (r *rivals) observe(now time.Time, leases []coordinationv1.Lease) (found rivalLeases) {
	previous := r.seen
	r.seen = make(map[types.UID]rival, len(leases))
	for i := range leases {
		other := &leases[i]
		seen, held := r.clock.See(other, now), lease.Holder(other) != ""
		r.seen[other.UID] = rival{lease: other, wasElected: held && forElection(other) && now.Sub(seen.First) >= pollInterval}
		switch unchanged := now.Sub(seen.Changed); {
		case held && unchanged >= lease.MemberDuration(other):
			found.expired = append(found.expired, other)
		case held:
			found.live = append(found.live, other)
		case unchanged >= endedRetention:
			found.ended = append(found.ended, other)
		}
	}
	for uid, gone := range previous {
		if _, remains := r.seen[uid]; remains {
			continue
		}
		r.clock.Forget(uid)
		// The holder of a Lease that somebody has deleted goes on until its next renewal.
		gone.vanished = cmp.Or(gone.vanished, now)
		if gone.wasElected && now.Sub(gone.vanished) < lease.MemberDuration(gone.lease) {
			r.seen[uid] = gone
			found.live = append(found.live, gone.lease)
		}
	}
	return found
}

// forget drops a Lease that this replica has fenced, so that its deletion is not waited out.
func (r *rivals) forget(uid types.UID) {
	delete(r.seen, uid)
	r.clock.Forget(uid)
}

// listRivals lists the Leases of the election, and those of the latest Ring's members if they are elsewhere.
func (m *Member) listRivals(ctx context.Context, ring *v1alpha1.Ring) ([]coordinationv1.Lease, error) {
	list := func(namespace string) ([]coordinationv1.Lease, error) {
		leases := &coordinationv1.LeaseList{}
		err := m.client.List(ctx, leases, client.InNamespace(namespace), client.MatchingLabels{
			v1alpha1.LabelRing: m.opts.Ring,
		})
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
	e.refusals = e.refusals.Extend(time.Now())
	if !apierrors.IsForbidden(err) {
		e.refusals = streak.Streak{}
	}
	if e.refusals.Length() > m.opts.LeaseDuration {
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
	ctx, cancel := request.WithTimeout(ctx, request.Timeout)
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
		fenced.Spec.HolderIdentity = nil
		if m.client.Update(ctx, fenced) != nil {
			found.live = append(found.live, lease)
		} else {
			m.election.rivals.forget(lease.UID)
		}
	}
	for _, lease := range found.ended {
		if ring == nil {
			_ = m.client.Delete(ctx, lease, client.Preconditions{UID: &lease.UID}) // Members need not have this right.
		}
	}
	return found.live, nil
}
