package table

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Patience is how long a member may take to answer a grant, or to begin work on it, before that is reported. An
// ordinary handover is over by then, and so costs no write.
const Patience = 5 * time.Second

// Unserved has the partitions that a table grants to a member, and on which that member is not working.
type Unserved struct {
	// Pending are those of which the member says so. It has already waited for Patience.
	Pending set
	// Unanswered are those that its answer does not hold, as is usual for a moment after each grant.
	Unanswered set
}

// UnservedBy judges a row of a Ring's table by its member's answer, and by what the member says is pending.
func (r Row) UnservedBy(ring types.UID, answer v1alpha1.Answer, pending v1alpha1.PartitionSet) Unserved {
	if answer.RingUID != ring {
		return Unserved{Unanswered: r.Partitions}
	}
	return Unserved{Pending: r.Partitions.Intersection(pending), Unanswered: r.Partitions.Difference(answer.Held)}
}

// Reported returns the partitions to report. overdue is whether the answer has been awaited for Patience.
func (u Unserved) Reported(overdue bool) v1alpha1.PartitionSet {
	if overdue {
		return u.Pending.Union(u.Unanswered)
	}
	return u.Pending
}

// Wait times partitions that wait for something. A run of short waits that overlap does not add up to a long one.
// The zero value has none waiting.
type Wait struct {
	// oldest have waited since Patience before due.
	oldest set
	due    time.Time
}

// OverdueWait returns a Wait for partitions that are known to have waited for Patience.
func OverdueWait(waiting v1alpha1.PartitionSet) Wait { return Wait{oldest: waiting} }

// Next takes the partitions that are waiting now. Any that join an overdue Wait are overdue too.
func (w Wait) Next(waiting v1alpha1.PartitionSet, now time.Time) Wait {
	switch still := w.oldest.Intersection(waiting); {
	case still.IsEmpty():
		return Wait{oldest: waiting, due: now.Add(Patience)}
	case w.Overdue(now):
		return OverdueWait(waiting)
	default:
		return Wait{oldest: still, due: w.due}
	}
}

// Overdue reports whether a partition has waited for Patience.
func (w Wait) Overdue(now time.Time) bool { return !w.oldest.IsEmpty() && !now.Before(w.due) }

// Sooner returns the time at which the Wait becomes overdue, if that is after now and before wake. Otherwise it returns
// wake, which is zero for never.
func (w Wait) Sooner(wake, now time.Time) time.Time {
	if !w.oldest.IsEmpty() && now.Before(w.due) && (wake.IsZero() || w.due.Before(wake)) {
		return w.due
	}
	return wake
}
