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
	// memory is how long a write is remembered after its repeat became due. A writer that is slower
	// than this to undo it causes no loop worth the name.
	memory = time.Minute
	// linger is how long a write must hold before its object is no longer listed as contested.
	linger = 15 * time.Second
	// roundsToReport is how many delayed repeats must be undone before an object is contested.
	roundsToReport = 2
)

// Backoff spaces out the writes to one object that have the same goal.
type Backoff struct {
	// Free is how many are made at once.
	Free int
	// First is the wait before the next. It doubles with each write, up to Longest.
	First, Longest time.Duration
}

// ConfigurationBackoff is for webhook configurations, which the leader and each replica's keeper of
// certificates write.
var ConfigurationBackoff = Backoff{Free: 3, First: time.Second, Longest: 2 * time.Minute}

// Write is something that the server wants of an object.
type Write struct {
	// Object names it in a message. Goal is equal for writes that are meant to have the same outcome.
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

// Tracker follows one kind of write. It is safe for concurrent use.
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
	return &Tracker{backoff: backoff, seed: maphash.MakeSeed(), start: now, pruned: now, histories: map[uint64]history{}, contests: map[string]Contest{}}
}

// Wait says how long a write that is needed must be put off, and whether it is contested.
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

// Report lists an object as contested until its next write is due, and has then held for a while.
func (t *Tracker) Report(w Write, c Contest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.object, c.until = w.Object, t.start.Add(max(t.history(w).due, time.Since(t.start))+linger)
	c.Writer = cmp.Or(c.Writer, t.contests[w.Object].Writer)
	t.contests[w.Object] = c
}

// Settle says that an object needs no write now. If it stays so, it soon stops being contested.
func (t *Tracker) Settle(object string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c, listed := t.contests[object]; listed && time.Until(c.until) > linger {
		c.until = time.Now().Add(linger)
		t.contests[object] = c
	}
}

// Forget drops all that is known of an object, whose next write is then no repeat.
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

func (t *Tracker) expired(h history) bool { return time.Since(t.start) > h.due+memory }

// prune builds a new map, because a map never gives back the room that a backfill made it take.
func (t *Tracker) prune() {
	if time.Since(t.pruned) < memory/4 {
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
