package member

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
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
