package assign

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
)

// Lease is what the coordinator knows of a member's Lease.
type Lease struct {
	Name     string
	UID      types.UID
	Duration time.Duration
	// Created is by the API server's clock. It is only compared with that of other Leases.
	Created time.Time
	// Acquired and Renewed are by the member's clock, and may be zero. Safety never depends on them.
	Acquired, Renewed time.Time
	// Revision and Pod are empty unless the member names them.
	Revision, Pod string
	// Pool is empty, Weight is zero and Load is nil unless the member states them. Ignored explains each that it states wrongly.
	Pool    string
	Weight  int
	Load    *load.Report
	Ignored []string
	// Unheld is what the member says about objects that have no partition. It has no effect on the table.
	Unheld string
	// Dead is whether the member's process is proven to have ended.
	Dead bool
	// Retention is how long the Lease is kept once it has ended.
	Retention time.Duration
	// KnownByName is whether the member carries on under a new Lease if this one is deleted.
	KnownByName bool
	// UnchangedSince is when the coordinator, by its own clock, first saw this resourceVersion.
	UnchangedSince time.Time
	// Ended is whether the member has left or been fenced.
	Ended bool
	// Leaving is whether the member has asked to give up all its partitions.
	Leaving bool
	// Problem says why the Lease cannot be accepted as a member's. It is empty for a valid Lease.
	Problem string
	// NotServing is the problem that the member reports, made safe to print. It is empty if there is none.
	NotServing string
	// WithObjects is whether that problem lies in the objects, so that any holder would have it.
	WithObjects bool
	// ServingChanged is when the coordinator first saw the Lease, or last saw Serving change.
	ServingChanged time.Time
	Answer         v1alpha1.Answer
}

// BelongsTo reports whether the Lease is that of a row's member.
func (l Lease) BelongsTo(row Row) bool {
	return l.UID == row.LeaseUID || (l.KnownByName && l.Name == row.Name)
}

// Serving reports whether a member has no problem of its own. A problem with its objects does not count: it would
// follow them to each new holder, and every such move would interrupt the healthy partitions too.
func (l Lease) Serving() bool { return l.NotServing == "" || l.WithObjects }

// Sightings record when each Lease was last seen to change. They use the local clock, so skew does not matter.
type Sightings map[types.UID]sighting

type sighting struct {
	version               string
	serving               bool
	since, servingChanged time.Time
}

// Seen returns a Lease's UnchangedSince and ServingChanged. now must be read after the Lease was.
func (s Sightings) Seen(lease types.UID, resourceVersion string, serving bool, now time.Time) (unchangedSince, servingChanged time.Time) {
	last, known := s[lease]
	if !known || last.version != resourceVersion {
		last.version, last.since = resourceVersion, now
	}
	if !known || last.serving != serving {
		last.serving, last.servingChanged = serving, now
	}
	s[lease] = last
	return last.since, last.servingChanged
}
