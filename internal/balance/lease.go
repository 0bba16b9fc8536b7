package balance

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/table"
)

// Lease is what the coordinator knows of a member's Lease.
type Lease struct {
	// These fields are those of table.Lease. Safety depends on no others.
	Name                     string
	UID                      types.UID
	Duration, Retention      time.Duration
	UnchangedSince           time.Time
	KnownByName, Ended, Dead bool
	Problem                  string
	Answer                   v1alpha1.Answer

	// Created is by the API server's clock. It is only compared with that of other Leases.
	Created time.Time
	// Acquired and Renewed are by the member's clock, and may be zero.
	Acquired, Renewed time.Time
	// Revision and Pod are empty unless the member names them.
	Revision, Pod string
	// Pool is empty, Weight is zero and Load is nil unless the member states them. Ignored explains each that it states
	// wrongly.
	Pool    string
	Weight  int
	Load    *load.Report
	Ignored []string
	// Unheld is what the member says about objects that have no partition. It has no effect on the table.
	Unheld string
	// Pending has the partitions on which the member says that it has yet to begin work. It has no effect either.
	Pending v1alpha1.PartitionSet
	// StillServes has those that it goes on serving even if the table has taken them. Nor has that.
	StillServes v1alpha1.PartitionSet
	// Leaving is whether the member has asked to give up all its partitions.
	Leaving bool
	// NotServing is the problem that the member reports, made safe to print. It is empty if there is none.
	NotServing string
	// WithObjects is whether that problem lies in the objects, so that any holder would have it.
	WithObjects bool
	// ServingChanged is when the coordinator first saw the Lease, or last saw Serving change.
	ServingChanged time.Time
	// Blockers are the objects whose reconciles are that problem. The member keeps their partitions.
	Blockers []activity.Work

	// The rest is evidence for package isolate. Activity is nil unless the member reports it, and Death unless Dead.
	Activity    *activity.Report
	Undecodable []activity.Work
	Cleared     []string
	Launcher    bool
	ChildCrash  activity.Crash
	Death       *activity.Death
}

// IsFailing reports whether the member says that nearly all of its reconciles fail.
func (l Lease) IsFailing() bool { return l.Activity.IsFailing() }

func (l Lease) blocked() (partitions set) {
	for _, blocker := range l.Blockers {
		if blocker.Partition >= 0 {
			partitions.Insert(blocker.Partition)
		}
	}
	return partitions
}

// Serving reports whether a member has no problem of its own. A problem with its objects does not count: it would
// follow them to each new holder, and every such move would interrupt the healthy partitions too.
func (l Lease) Serving() bool { return l.NotServing == "" || l.WithObjects }

func (l Lease) forTable() table.Lease {
	return table.Lease{
		Name: l.Name, UID: l.UID, Duration: l.Duration, Retention: l.Retention, UnchangedSince: l.UnchangedSince,
		KnownByName: l.KnownByName, Ended: l.Ended, Dead: l.Dead, Problem: l.Problem, Answer: l.Answer,
	}
}

// BelongsTo reports whether the Lease is that of a row's member.
func (l Lease) BelongsTo(row table.Row) bool { return l.forTable().BelongsTo(row) }
