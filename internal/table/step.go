package table

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// fencePatience is how long fencing an expired Lease may keep failing before that is reported.
const fencePatience = 5 * time.Second

// State is everything that the safety of a step depends on. Any of it may be out of date: a Step is safe as
// long as the table is written, and each Lease fenced, only if it is still the version that was read.
type State struct {
	Now     time.Time
	RingUID types.UID
	// Partitions is spec.partitions. Pinned has the partitions of pinned keys, which come on top.
	Partitions int
	Pinned     set
	Table      Table
	// FirstEpoch is the epoch of a new table. It must be above any that this Ring has had.
	FirstEpoch int64
	// Closing is whether the Ring is being deleted, so that ended Leases need not be kept.
	Closing bool
	// NoAnswers is set for members that do not answer tables, so that their partitions move at once.
	NoAnswers bool
	// Leases must come from a consistent read if there is no table.
	Leases []Lease
	// MissingSince says when each row's Lease that is not among Leases was found to be gone.
	MissingSince map[types.UID]time.Time
}

// Standing is what has become of a member's Lease.
type Standing int

const (
	// Live is a member whose Lease is in force, or that needs none.
	Live Standing = iota
	// Expired is a member that is dead or has not renewed in time. It keeps its row until its Lease has been fenced.
	Expired
	// Vanished is a member whose Lease is gone but may not have expired. It keeps its row until then.
	Vanished
	// Ended is a member that has left or been fenced. It has no row in the next table.
	Ended
)

// Member is a member as a step found it, before its answer was taken into account.
type Member struct {
	Row
	Standing Standing
}

// Step leads from one table to the next.
type Step struct {
	Members []Member
	// Unfenced names the members that expired so long ago that earlier attempts to fence them must have failed.
	Unfenced []string
	// Delete names the Leases that ended long ago. They may be deleted only once the next table is written.
	Delete []string
	// Refused explains each rejected Lease.
	Refused []string
	// Wake is when time alone will call for another step. It is zero if it never will.
	Wake time.Time

	state State
	rows  []Row
}

// Begin works out which members have a row in the next table, and what each has let go of.
func Begin(state State) *Step {
	if state.Table.Epoch == 0 {
		state.Table.Rows = nil
	}
	s := &Step{state: state}
	unlisted := make(map[string]Lease, len(state.Leases))
	for _, lease := range state.Leases {
		unlisted[lease.Name] = lease
	}
	for _, row := range state.Table.Rows {
		if lease, found := unlisted[row.Name]; found && lease.BelongsTo(row) {
			s.keep(row, lease)
		} else {
			s.waitOut(row)
		}
		delete(unlisted, row.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(unlisted)) {
		s.admit(unlisted[name])
	}
	return s
}

// BeginFixed begins a step for a fixed list of members, which keep no Leases and do not answer.
func BeginFixed(state State, names []string) *Step {
	state.NoAnswers = true
	s := &Step{state: state}
	holds := map[string]set{}
	for _, row := range state.Table.Rows {
		holds[row.Name] = row.Partitions
	}
	for _, name := range names {
		row := Row{Name: name, Partitions: holds[name]}
		s.Members = append(s.Members, Member{row, Live})
		s.rows = append(s.rows, row)
	}
	return s
}

// keep carries a member over unless its Lease has ended.
func (s *Step) keep(row Row, lease Lease) {
	if lease.Ended {
		s.Members = append(s.Members, Member{row, Ended})
		return
	}
	if lease.Problem != "" {
		s.refuse(lease, lease.Problem)
		if s.state.NoAnswers {
			return
		}
	}
	row.LeaseUID = lease.UID
	// The member may still rely on the longest duration that its Lease has had.
	row.LeaseDuration = max(row.LeaseDuration, lease.Duration)
	expiry := lease.UnchangedSince.Add(row.LeaseDuration)
	standing := Live
	if lease.Dead || s.Due(expiry) {
		standing = Expired
		if s.Due(expiry.Add(fencePatience)) {
			s.Unfenced = append(s.Unfenced, lease.Name)
		}
	}
	s.Members = append(s.Members, Member{row, standing})

	// An answer counts only if it is as new as the last table that took a partition from the member.
	answer := lease.Answer
	if answer.RingUID == s.state.RingUID && row.ReleasingEpoch <= answer.Epoch && answer.Epoch <= s.state.Table.Epoch {
		row.Releasing = row.MayBeReleasing(s.state.Partitions).Intersection(answer.Held)
	}
	s.rows = append(s.rows, row)
}

// waitOut keeps the row of a member whose Lease is gone until its last renewal must have expired.
func (s *Step) waitOut(row Row) {
	since, known := s.state.MissingSince[row.LeaseUID]
	if known && s.Due(since.Add(row.LeaseDuration)) {
		return
	}
	s.Members = append(s.Members, Member{row, Vanished})
	s.rows = append(s.rows, row)
}

func (s *Step) admit(lease Lease) {
	switch {
	case lease.Ended:
		if s.state.Closing || s.Due(lease.UnchangedSince.Add(lease.Retention)) {
			s.Delete = append(s.Delete, lease.Name)
		}
	case lease.Problem != "":
		s.refuse(lease, lease.Problem)
	case len(s.rows) >= v1alpha1.MaxMembers:
		s.refuse(lease, fmt.Sprintf("the Ring has its limit of %d members", v1alpha1.MaxMembers))
	default:
		row := Row{Name: lease.Name}
		if s.state.Table.Epoch == 0 {
			// A lost table may have granted the member any partition, so it has to release them all.
			row.Releasing = v1alpha1.FirstPartitions(s.state.Partitions).Union(s.state.Pinned)
			row.ReleasingEpoch = s.nextEpoch()
		}
		s.keep(row, lease)
	}
}

func (s *Step) refuse(lease Lease, why string) {
	s.Refused = append(s.Refused, lease.Name+": "+why)
}

// Due reports whether a time has come. If it has not, it makes sure that Wake is no later.
func (s *Step) Due(at time.Time) bool {
	if !s.state.Now.Before(at) {
		return true
	}
	if s.Wake.IsZero() || at.Before(s.Wake) {
		s.Wake = at
	}
	return false
}

// Towards returns the next table, which has a new epoch if it differs from the last. It revokes the partitions outside
// each member's target, and grants those that no member is still releasing. Targets must not overlap.
func (s *Step) Towards(target map[string]v1alpha1.PartitionSet) Table {
	rows := slices.Clone(s.rows)
	var occupied, inDoubt set
	for i := range rows {
		row := &rows[i]
		if taken := row.Partitions.Difference(target[row.Name]); !taken.IsEmpty() {
			row.Releasing, row.ReleasingEpoch = row.Releasing.Union(taken), s.nextEpoch()
		}
		if row.Releasing.IsEmpty() || s.state.NoAnswers {
			row.Releasing, row.ReleasingEpoch = set{}, 0
		}
		occupied = occupied.Union(row.Releasing)
		inDoubt = inDoubt.Union(row.MayBeReleasing(s.state.Partitions))
	}
	for i := range rows {
		row := &rows[i]
		row.Partitions = target[row.Name].Difference(occupied).Difference(inDoubt.Difference(row.Partitions))
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.Name, b.Name) })
	if last := s.state.Table; last.Epoch > 0 && slices.Equal(last.Rows, rows) {
		return last
	}
	return Table{Epoch: s.nextEpoch(), Rows: rows}
}

func (s *Step) nextEpoch() int64 {
	if s.state.Table.Epoch == 0 {
		return s.state.FirstEpoch
	}
	return s.state.Table.Epoch + 1
}
