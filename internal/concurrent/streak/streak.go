// Package streak measures for how long something has failed without a break.
package streak

import (
	"cmp"
	"time"
)

// Streak is a run of failures. The zero Streak has none, so a success ends a Streak by replacing it with that.
type Streak struct{ first, last time.Time }

// Extend returns the Streak with one more failure, at now.
func (s Streak) Extend(now time.Time) Streak {
	return Streak{first: cmp.Or(s.first, now), last: now}
}

// Length returns the time from the first failure to the last. It does not grow between failures, because the next
// attempt may succeed.
func (s Streak) Length() time.Duration { return s.last.Sub(s.first) }
