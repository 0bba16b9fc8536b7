// Package contest keeps the server out of write loops. It notices that a write has to be made again
// and again, spaces the repeats out, and lists the objects on which another writer keeps winning.
package contest

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// historyTTL is how long a write is remembered after its repeat became due. A writer that takes longer to undo it
	// causes too few writes to matter.
	historyTTL = time.Minute
	// reportTTL is how long a write must stay in place before its object is no longer listed as contested.
	reportTTL = 15 * time.Second
	// roundsToReport is how many delayed repeats must be undone before an object is contested.
	roundsToReport = 2
)

// Backoff spaces out the writes to one object that have the same goal.
type Backoff struct {
	// Free is how many writes are made without a wait.
	Free int
	// First is the wait after those. It doubles with each further write, up to Longest.
	First, Longest time.Duration
}

// ConfigurationBackoff is for webhook configurations, which the leader writes and every replica adds its CA to.
var ConfigurationBackoff = Backoff{Free: 3, First: time.Second, Longest: 2 * time.Minute}

// Write identifies a change that the server wants to make to an object.
type Write struct {
	// Object names the object in messages. Goal is equal for writes that are meant to have the same outcome.
	Object, Goal string
}

// Contest is an object on which another writer keeps undoing the server's write.
type Contest struct {
	// Ring is needed only in a Tracker that Rings share.
	Ring string
	// Field says what is undone. Writer is the other's field manager, if that is known.
	Field, Writer string

	object string
	until  time.Time
}

func (c Contest) String() string {
	if c.Writer == "" {
		return c.object + ", " + c.Field
	}
	return c.object + ", " + c.Field + ", by " + c.Writer
}

// history is small because one is kept for every write of the last minute.
type history struct {
	goal   uint32
	writes uint32
	due    time.Duration // of the next write, counted from Tracker.start
}

// Tracker counts the repeats of one kind of write, by object. It is safe for concurrent use.
type Tracker struct {
	backoff Backoff
	seed    maphash.Seed
	start   time.Time

	mu        sync.Mutex
	histories map[uint64]history
	contests  map[string]Contest
	pruned    time.Time
}

// NewTracker returns a Tracker that has seen no write.
func NewTracker(backoff Backoff) *Tracker {
	now := time.Now()
	return &Tracker{
		backoff: backoff, seed: maphash.MakeSeed(), start: now, pruned: now, histories: map[uint64]history{},
		contests: map[string]Contest{},
	}
}

// Wait returns how long the caller must put off a write, and whether it has been repeated enough to report.
func (t *Tracker) Wait(w Write) (wait time.Duration, contested bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.history(w)
	return max(h.due-time.Since(t.start), 0), int(h.writes) >= t.backoff.Free+roundsToReport
}

// Record counts a write that the API server has accepted, with or without effect.
func (t *Tracker) Record(w Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prune()
	h := t.history(w)
	h.writes++
	h.due = time.Since(t.start)
	if repeats := int(h.writes) - t.backoff.Free; repeats >= 0 {
		h.due += min(t.backoff.First<<min(repeats, 20), t.backoff.Longest)
	}
	t.histories[maphash.String(t.seed, w.Object)] = h
}

// Report lists an object as contested until reportTTL after its next write is due.
func (t *Tracker) Report(w Write, c Contest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.object, c.until = w.Object, t.start.Add(max(t.history(w).due, time.Since(t.start))+reportTTL)
	c.Writer = cmp.Or(c.Writer, t.contests[w.Object].Writer)
	t.contests[w.Object] = c
}

// NoWriteNeeded records that an object needs no write. Unless it is reported again, it is unlisted within reportTTL.
func (t *Tracker) NoWriteNeeded(object string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c, listed := t.contests[object]; listed && time.Until(c.until) > reportTTL {
		c.until = time.Now().Add(reportTTL)
		t.contests[object] = c
	}
}

// Forget drops an object's history and report, so that its next write counts as the first.
func (t *Tracker) Forget(object string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.histories, maphash.String(t.seed, object))
	delete(t.contests, object)
}

// Contests returns the contested objects, in order of name.
func (t *Tracker) Contests() []Contest {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prune()
	maps.DeleteFunc(t.contests, func(_ string, c Contest) bool { return time.Now().After(c.until) })
	return slices.SortedFunc(maps.Values(t.contests), func(a, b Contest) int { return cmp.Compare(a.object, b.object) })
}

func (t *Tracker) history(w Write) history {
	goal := uint32(maphash.String(t.seed, w.Goal))
	if h, known := t.histories[maphash.String(t.seed, w.Object)]; known && h.goal == goal && !t.expired(h) {
		return h
	}
	return history{goal: goal}
}

func (t *Tracker) expired(h history) bool { return time.Since(t.start) > h.due+historyTTL }

// prune drops expired histories. It builds a new map, because a Go map never shrinks after a large backfill.
func (t *Tracker) prune() {
	if time.Since(t.pruned) < historyTTL/4 {
		return
	}
	kept := map[uint64]history{}
	for object, h := range t.histories {
		if !t.expired(h) {
			kept[object] = h
		}
	}
	t.histories, t.pruned = kept, time.Now()
}
