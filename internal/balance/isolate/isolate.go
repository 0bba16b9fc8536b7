// Package isolate decides whether an object, a partition or a member is to blame when members die or fail. It does no
// I/O and reads no clock.
//
// It only ever takes partitions out of a target, so it cannot give an object two workers. A false alarm stops real
// work, so each rule waits for evidence that chance is unlikely to bring.
package isolate

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/table"
)

type set = v1alpha1.PartitionSet

// poll is how often to look at the members' reports while something is in doubt. A renewal alone causes no pass.
const poll = time.Second

// State is everything that a judgement depends on.
type State struct {
	Now    time.Time
	Table  table.Table
	Leases []balance.Lease
	// Suspects are as in the Ring's status, and Released is the Ring's annotation.
	Suspects []v1alpha1.Suspect
	Released []string
	// Memory is that of the last Verdict whose table was written. A new leader starts from the zero Memory.
	Memory Memory
}

// Memory is what one judgement passes on to the next. Judge does not change the one that it is given.
type Memory struct {
	members map[types.UID]memberRecord
	search  search
	// quarantined are the partitions that were in quarantine.
	quarantined set
}

type memberRecord struct {
	// fenced is whether a plan has asked to fence the Lease. If it has ended since, its member died.
	fenced bool
	// crashes is the last count of its child's.
	crashes int
	failure failure
}

// Fencing notes the Leases that a plan fences. It may be called only on the Memory of the latest Verdict.
func (m Memory) Fencing(leases []balance.Lease) {
	for _, lease := range leases {
		if record, known := m.members[lease.UID]; known {
			record.fenced = true
			m.members[lease.UID] = record
		}
	}
}

// Verdict is the result of a judgement.
type Verdict struct {
	// Suspects must be written together with the next table, so that a new holder knows of them before it starts.
	Suspects []v1alpha1.Suspect
	// Withheld are the partitions that nobody may get: those in quarantine, and those that wait for their turn in a
	// search.
	Withheld set
	// Benched says why each member that is to lose its share cannot serve, by Lease.
	Benched map[types.UID]string
	// Excused are the blocked members that keep their share, because every other is stalled too.
	Excused []types.UID
	// Failing names the members on which nearly every reconcile fails, but that keep their share.
	Failing []string
	// ChildCrashes has the launchers whose child has crashed since the last judgement.
	ChildCrashes []balance.Lease
	Memory       Memory
	// Wake is when to judge again even if nothing changes. It is zero if there is no need to.
	Wake time.Time
}

// Apply makes the verdict part of the state from which the next table is planned.
func (v Verdict) Apply(state *balance.State) {
	state.Withheld = v.Withheld
	for i, lease := range state.Leases {
		if why := v.Benched[lease.UID]; why != "" && lease.Serving() {
			state.Leases[i].NotServing, state.Leases[i].WithObjects = why, false
		}
		if slices.Contains(v.Excused, lease.UID) {
			state.Leases[i].WithObjects = true
		}
	}
}

// member is a Lease that has a row in the table.
type member struct {
	balance.Lease
	row table.Row
}

type judge struct {
	State
	Verdict Verdict
	// live are the members whose Leases have not ended.
	live     []member
	records  map[types.UID]memberRecord
	suspects suspects
	search   *search
}

// Judge weighs what has happened since the last judgement.
func Judge(s State) Verdict {
	j := &judge{State: s, records: map[types.UID]memberRecord{}, search: new(s.Memory.search)}
	j.search.strikes = maps.Clone(j.search.strikes)
	j.suspects = suspects{list: slices.Clone(s.Suspects), now: s.Now}
	ended := j.sortMembers()

	j.releaseSuspects()
	for p := range s.Memory.quarantined.Difference(j.suspects.partitions()).All() {
		j.search.retry(p, s.Now)
	}
	for _, m := range ended {
		j.judgeEnd(m)
	}
	for _, m := range j.live {
		j.judgeChild(m)
	}
	j.suspects.setUndecodable(j.live)
	j.advanceSearch()
	j.judgeFailures()
	j.judgeBlockages()

	v := j.Verdict
	v.Suspects = j.suspects.list
	v.Withheld = j.suspects.partitions().Union(j.search.withheld())
	v.Memory = Memory{members: j.records, search: *j.search, quarantined: j.suspects.partitions()}
	return v
}

// sortMembers fills in the live members, and returns those that this pass takes out of the table.
func (j *judge) sortMembers() (ended []member) {
	rows := make(map[types.UID]table.Row, len(j.Table.Rows))
	for _, row := range j.Table.Rows {
		rows[row.LeaseUID] = row
	}
	for _, lease := range j.Leases {
		row, listed := rows[lease.UID]
		if lease.Ended {
			if listed {
				ended = append(ended, member{lease, row})
			}
			continue
		}
		record, known := j.Memory.members[lease.UID]
		if !known {
			record.crashes = lease.ChildCrash.Count
		}
		j.records[lease.UID] = record
		if listed && !lease.Dead {
			j.live = append(j.live, member{lease, row})
		}
	}
	return ended
}

// judgeEnd blames objects if the member has named them, and otherwise its partitions.
func (j *judge) judgeEnd(m member) {
	// A reconcile that ends when it is told to has only been long. Of several that take all workers, none is to blame.
	hasDied := j.Memory.members[m.UID].fenced
	if hasDied && len(m.Blockers) == 1 {
		j.suspects.blocked(m.Blockers[0], m.Revision)
	}
	share := m.row.Partitions.Union(m.row.Releasing)
	switch death := m.Death; {
	case death != nil && death.NamesWork:
		j.suspects.died(*death, m.Revision)
	case death != nil && death.ExitCode == 0:
	case death != nil:
		j.strike(m, share, weightOf(death.Ending))
	case hasDied:
		j.strike(m, share, weakStrike)
	}
}

// judgeChild counts the crashes of a launcher's child as deaths of its partitions' holder.
func (j *judge) judgeChild(m member) {
	record, crash := j.records[m.UID], m.ChildCrash
	if crash.Count == record.crashes {
		return
	}
	record.crashes = crash.Count
	j.records[m.UID] = record
	j.Verdict.ChildCrashes = append(j.Verdict.ChildCrashes, m.Lease)
	share, _ := v1alpha1.ParsePartitionSet(crash.Partitions)
	weight := weightOf(activity.Crashed)
	if crash.Killed {
		weight = weightOf(activity.Killed)
	}
	switch {
	case !share.Intersection(j.search.withheld().Union(j.suspects.partitions())).IsEmpty():
		// That child began before the table last changed, and says nothing about its share of today.
	case !crash.Worked && j.hasPeer(m):
		// The replica is the likelier cause. It reports that itself, and its share then moves.
		j.search.hint(share, j.Now)
	default:
		j.strike(m, share, weight)
	}
}

// hasPeer reports whether another member could take a member's partitions.
func (j *judge) hasPeer(of member) bool {
	return slices.ContainsFunc(j.live, func(m member) bool { return j.isPeer(m, of) })
}

func (j *judge) isPeer(m, of member) bool {
	return m.UID != of.UID && m.Pool == of.Pool && m.Serving() && !m.Leaving &&
		!j.Now.Before(j.records[m.UID].failure.benchedUntil)
}

// due reports whether a time has come. If it has not, it makes sure that Wake is no later.
func (j *judge) due(at time.Time) bool {
	if !j.Now.Before(at) {
		return true
	}
	if j.Verdict.Wake.IsZero() || at.Before(j.Verdict.Wake) {
		j.Verdict.Wake = at
	}
	return false
}
