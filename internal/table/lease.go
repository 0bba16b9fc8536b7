package table

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Lease is the part of a member's Lease that safety depends on.
type Lease struct {
	Name     string
	UID      types.UID
	Duration time.Duration
	// Retention is how long the Lease is kept once it has ended.
	Retention time.Duration
	// UnchangedSince is when the coordinator, by its own clock, first saw this resourceVersion.
	UnchangedSince time.Time
	// KnownByName is whether the member carries on under a new Lease if this one is deleted.
	KnownByName bool
	// Ended is whether the member has left or been fenced.
	Ended bool
	// Dead is whether the member's process is proven to have ended.
	Dead bool
	// Problem says why the Lease cannot be accepted as a member's. It is empty for a valid Lease.
	Problem string
	Answer  v1alpha1.Answer
}

// BelongsTo reports whether the Lease is that of a row's member.
func (l Lease) BelongsTo(row Row) bool {
	return l.UID == row.LeaseUID || (l.KnownByName && l.Name == row.Name)
}
