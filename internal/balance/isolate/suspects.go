package isolate

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

const (
	// A version of a controller that crashes on everything must not put everything in quarantine.
	maxQuarantinedObjects, maxQuarantinedPartitions = 10, 3
	// maxSuspects keeps the Ring small, since every member watches it.
	maxSuspects, maxUndecodable = 48, 10
	maxRevisions                = 4
	// suspicionLasts is twice the kubelet's longest back-off, so a crash loop never outlasts it.
	suspicionLasts = 10 * time.Minute
	// A reconcile that had been running for more seconds than this was probably only in the way of the death.
	oldestAtDeath = 30
)

// suspects is the list for the Ring's status.
type suspects struct {
	list []v1alpha1.Suspect
	now  time.Time
}

func (s *suspects) partitions() set {
	return (&v1alpha1.RingStatus{Suspects: s.list}).QuarantinedPartitions()
}

// died takes the reconciles that a member's termination log names. A crash puts their objects on trial, and so does a
// second death of another sort. Only a death in its trial, when nothing else runs, puts an object in quarantine.
func (s *suspects) died(death activity.Death, revision string) {
	for _, work := range death.Work {
		age := max(death.At-work.Since, 0)
		if age > oldestAtDeath || death.ExitCode == 0 {
			continue
		}
		suspect, known := s.find(work, v1alpha1.ReasonCrashes)
		if suspect == nil || suspect.IsHeld() {
			continue
		}
		state := stateAfter(death.Ending, work, age, suspect, known)
		suspect.AfterSeconds, suspect.DiedInTrial = int32(age), state != v1alpha1.Suspected && work.Alone
		s.set(suspect, state, revision)
	}
}

// stateAfter asks for more evidence the likelier it is that such an end came from outside.
func stateAfter(
	ending activity.Ending, work activity.Work, age int64, before *v1alpha1.Suspect, known bool,
) v1alpha1.SuspectState {
	isTelling := ending == activity.Crashed || work.Fresh || (ending == activity.OutOfMemory && work.Grows)
	// The memory may have gone to another program, which the reconcile had started.
	recurs := ending == activity.OutOfMemory && isAlike(age, int64(before.AfterSeconds))
	switch {
	case known && work.Alone && (isTelling || (recurs && before.DiedInTrial)):
		return v1alpha1.Quarantined
	case ending == activity.Crashed, known && (isTelling || recurs):
		return v1alpha1.OnTrial
	default:
		return v1alpha1.Suspected
	}
}

// isAlike reports whether two deaths came about equally far into a reconcile. Both times are rounded down.
func isAlike(a, b int64) bool { return max(a, b)-min(a, b) <= 2+min(a, b)/4 }

// blocked takes an object whose reconcile kept a member from working until that member's end.
func (s *suspects) blocked(work activity.Work, revision string) {
	switch suspect, known := s.find(work, v1alpha1.ReasonBlocks); {
	case suspect == nil || suspect.IsHeld():
	case known:
		s.set(suspect, v1alpha1.Quarantined, revision)
	default:
		s.set(suspect, v1alpha1.Suspected, revision)
	}
}

// find returns an object's entry, which it adds if there is room. known is whether it was there for the same reason.
func (s *suspects) find(work activity.Work, reason string) (_ *v1alpha1.Suspect, known bool) {
	suspect := s.entry(func(other v1alpha1.Suspect) bool { return other.Is(work.ObjectName) })
	if suspect == nil || suspect.IsHeld() {
		return suspect, suspect != nil
	}
	known = suspect.Reason == reason
	suspect.Object, suspect.Partition, suspect.Reason = &work.ObjectName, partitionOf(work), reason
	return suspect, known
}

func partitionOf(work activity.Work) *int32 {
	if work.Partition < 0 {
		return nil
	}
	return new(int32(work.Partition))
}

// entry makes room for a new entry by dropping the oldest that has no effect on an object.
func (s *suspects) entry(matches func(v1alpha1.Suspect) bool) *v1alpha1.Suspect {
	if at := slices.IndexFunc(s.list, matches); at >= 0 {
		return &s.list[at]
	}
	if len(s.list) >= maxSuspects {
		at := slices.IndexFunc(s.list, canBeDropped)
		if at < 0 {
			return nil
		}
		s.list = slices.Delete(s.list, at, at+1)
	}
	s.list = append(s.list, v1alpha1.Suspect{})
	return &s.list[len(s.list)-1]
}

func canBeDropped(s v1alpha1.Suspect) bool { return s.State != v1alpha1.Quarantined }

// quarantinePartition takes the result of a search.
func (s *suspects) quarantinePartition(partition int, revision string) {
	suspect := s.entry(func(other v1alpha1.Suspect) bool { return other.IsPartition(partition) })
	if suspect != nil {
		suspect.Partition, suspect.Reason = new(int32(partition)), v1alpha1.ReasonCrashes
		s.set(suspect, v1alpha1.Quarantined, revision)
	}
}

func (s *suspects) set(suspect *v1alpha1.Suspect, state v1alpha1.SuspectState, revision string) {
	if state == v1alpha1.Quarantined && !s.hasRoom(suspect.Object == nil) {
		state = v1alpha1.Suspected
	}
	suspect.State, suspect.Since = state, metav1.NewTime(s.now)
	if state == v1alpha1.Quarantined {
		suspect.Quarantines++
	}
	if revision != "" && !slices.Contains(suspect.Revisions, revision) {
		revisions := append(slices.Clone(suspect.Revisions), revision)
		suspect.Revisions = revisions[max(len(revisions)-maxRevisions, 0):]
	}
}

func (s *suspects) hasRoom(forPartition bool) bool {
	held := 0
	for _, suspect := range s.list {
		if suspect.IsHeld() && (suspect.Object == nil) == forPartition {
			held++
		}
	}
	if forPartition {
		return held < maxQuarantinedPartitions
	}
	return held < maxQuarantinedObjects
}

// setUndecodable lists the objects that the members say they cannot decode, for as long as they do.
func (s *suspects) setUndecodable(members []member) {
	var reported []activity.Work
	for _, m := range members {
		reported = append(reported, m.Undecodable...)
	}
	s.list = slices.DeleteFunc(s.list, func(suspect v1alpha1.Suspect) bool {
		return suspect.Reason == v1alpha1.ReasonUndecodable &&
			!slices.ContainsFunc(reported, func(work activity.Work) bool { return suspect.Is(work.ObjectName) })
	})
	listed := 0
	for _, suspect := range s.list {
		if suspect.Reason == v1alpha1.ReasonUndecodable {
			listed++
		}
	}
	for _, work := range reported {
		isListed := func(suspect v1alpha1.Suspect) bool { return suspect.Is(work.ObjectName) && !canBeDropped(suspect) }
		if listed >= maxUndecodable || slices.ContainsFunc(s.list, isListed) {
			continue
		}
		if suspect, _ := s.find(work, v1alpha1.ReasonUndecodable); suspect != nil {
			suspect.State, suspect.Since = v1alpha1.Quarantined, metav1.NewTime(s.now)
			listed++
		}
	}
}

// releaseSuspects ends the quarantines that are due for another try, and forgets the suspicions that are old
// or disproved.
func (j *judge) releaseSuspects() {
	for i := range j.suspects.list {
		suspect := &j.suspects.list[i]
		if suspect.IsHeld() &&
			(j.due(suspect.RetryAt()) || slices.Contains(j.Released, suspect.ID()) || j.hasNewRevision(*suspect)) {
			suspect.Release(j.Now)
		}
	}
	j.suspects.list = slices.DeleteFunc(j.suspects.list, func(suspect v1alpha1.Suspect) bool {
		hasCleared := func(lease balance.Lease) bool { return slices.Contains(lease.Cleared, suspect.ID()) }
		return canBeDropped(suspect) &&
			(slices.ContainsFunc(j.Leases, hasCleared) || j.due(suspect.Since.Add(suspicionLasts)))
	})
}

// hasNewRevision reports whether whoever would work on a suspect is of a revision that has not tried it. A partition in
// quarantine has no holder, so it waits until that is true of all members.
func (j *judge) hasNewRevision(suspect v1alpha1.Suspect) bool {
	found := false
	for _, m := range j.live {
		if suspect.Object != nil && (suspect.Partition == nil || !m.row.Partitions.Has(int(*suspect.Partition))) {
			continue
		}
		if m.Revision == "" || slices.Contains(suspect.Revisions, m.Revision) {
			return false
		}
		found = true
	}
	return found
}
