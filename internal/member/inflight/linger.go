package inflight

import "github.com/signet-k8s/signet/api/v1alpha1"

// SetLingers says whether the member goes on serving a partition that a table takes away, until [Tracker.LetGo]. That
// is as safe as a reconcile that is still running, because the partition stays in the member's answer. A member never
// lingers while it has a problem, or while all others are leaving.
func (t *Tracker) SetLingers(lingers bool) {
	t.mu.Lock()
	isSame := t.lingers == lingers
	t.mu.Unlock()
	if !isSame {
		t.update(func() { t.lingers = lingers })
	}
}

// LetGo ends the work on those of the partitions that are lingering.
func (t *Tracker) LetGo(partitions v1alpha1.PartitionSet) {
	t.update(func() {
		if l := t.lease; l != nil {
			l.Deactivate(partitions.Intersection(l.awaited))
		}
	})
}

// Depart asks the table to take every partition away, while the member goes on serving them. It does nothing, and
// returns false, unless the member lingers and the table has another member. [Tracker.ShutDown] must follow.
func (t *Tracker) Depart() (departs bool) {
	t.update(func() {
		l := t.lease
		departs = l != nil && l.listed && l.hasHeir && t.mayLinger()
		t.departing = departs
	})
	return departs
}

func (t *Tracker) mayLinger() bool { return t.lingers && t.problem.Sentence == "" }
