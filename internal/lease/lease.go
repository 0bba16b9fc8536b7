// Package lease reads the spec of a Lease, and judges whether its holder is alive.
package lease

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Holder is empty if the Lease has been released or fenced.
func Holder(l *coordinationv1.Lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }

// Duration is how long a renewal lasts.
func Duration(l *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(l.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// MemberDuration is the Duration of a member's Lease, which is limited so that no member holds up a Ring for long.
func MemberDuration(l *coordinationv1.Lease) time.Duration {
	return min(Duration(l), v1alpha1.MaxLeaseDurationSeconds*time.Second)
}

// Renewed is the time of the last renewal, by the holder's clock.
func Renewed(l *coordinationv1.Lease) time.Time {
	if l.Spec.RenewTime == nil {
		return l.CreationTimestamp.Time
	}
	return l.Spec.RenewTime.Time
}

// SeemsLive judges a Lease that is read only once, and so must trust the holder's clock. That is good enough for a
// report. Whatever acts on a Lease uses a [Clock].
func SeemsLive(l *coordinationv1.Lease, now time.Time) bool {
	return SeemsToExpire(l, now).After(now)
}

// SeemsToExpire returns when a Lease that is read only once runs out, or zero if it has no holder.
func SeemsToExpire(l *coordinationv1.Lease, now time.Time) time.Time {
	return Sighting{}.next(l, now).Expires
}
