package inflight

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
)

// workKey is the context key under which a request carries the work that made it.
type workKey struct{}

// Work describes the work that a context belongs to.
type Work struct {
	Key       Key
	Partition int
	// Elected is whether the work is an elected member's, for which partitions mean nothing.
	Elected bool
}

// WorkOf returns the work that a context belongs to, whether or not it has ended.
func WorkOf(ctx context.Context) (Work, bool) {
	w, ok := ctx.Value(workKey{}).(*work)
	if !ok {
		return Work{}, false
	}
	return Work{Key: w.key, Partition: w.partition, Elected: w.lease.forElection}, true
}

// Begin starts work on that resourceVersion of an object, if it may start. The caller must then call end.
func (t *Tracker) Begin(
	ctx context.Context, key Key, partition int, version string,
) (_ context.Context, end func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.barriers[key].blocks(version) {
		return nil, nil, false
	}
	return t.beginLocked(ctx, key, partition, version)
}

// BeginDrain keeps new work off an object whose drain was requested at that resourceVersion. It does
// not wait: if work still runs on the object, it starts that work's grace period and returns false.
// Otherwise it starts the work of answering, which holds the partition until end is called.
func (t *Tracker) BeginDrain(
	ctx context.Context, key Key, partition int, version string,
) (_ context.Context, end func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lease == nil || !t.lease.Granted().Has(partition) {
		return nil, nil, false
	}
	t.barriers[key] = &barrier{version: version, since: time.Now()}
	for _, w := range t.byKey[key] {
		// Work on a later version shows that the drain may have been called off. If it was not, it is seen again.
		if !request.Newer(w.version, version) {
			t.takeAway(w)
		}
	}
	if len(t.byKey[key]) > 0 {
		return nil, nil, false
	}
	return t.beginLocked(ctx, key, partition, version)
}

// BeginBackground starts work that may outlive the work of ctx, on the same object. Its context ends as soon as
// the object is lost, and has ended already if the work of ctx has. ok is false if ctx belongs to no work.
func BeginBackground(ctx context.Context) (_ context.Context, end func(), ok bool) {
	parent, ok := ctx.Value(workKey{}).(*work)
	if !ok {
		return nil, nil, false
	}
	t, detached := parent.tracker, context.WithoutCancel(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.running[parent] {
		ended, cancel := context.WithCancelCause(detached)
		cancel(errLost)
		return ended, func() {}, true
	}
	w := &work{
		lease: parent.lease, key: parent.key, partition: parent.partition, version: parent.version, background: true,
	}
	w.lease.Extend(w.partition)
	ctx, end = t.track(detached, w)
	switch {
	case !w.lease.Valid(time.Now()):
		w.cancel(ErrFenced)
	case parent.grace != nil:
		t.takeAway(w)
	case parent.lost:
		w.lose()
	}
	return ctx, end, true
}

// Lose ends the background work on an object that was deleted, or left its partition, at that resourceVersion.
// Work on the deletion itself goes on, and so does work on a later object of the same name.
func (t *Tracker) Lose(key Key, version string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.byKey[key] {
		if w.version != "" && !request.Newer(w.version, version) {
			w.lose()
		}
	}
}

func (t *Tracker) beginLocked(
	ctx context.Context, key Key, partition int, version string,
) (context.Context, func(), bool) {
	if t.lease != nil && t.lease.forElection {
		partition = 0 // The object need not have one, and all of them are granted together.
	}
	if t.lease == nil || !t.lease.Begin(partition, time.Now()) {
		return nil, nil, false
	}
	ctx, end := t.track(ctx, &work{lease: t.lease, key: key, partition: partition, version: version})
	return ctx, end, true
}

func (t *Tracker) track(ctx context.Context, w *work) (_ context.Context, end func()) {
	ctx, w.cancel = context.WithCancelCause(context.WithValue(ctx, workKey{}, w))
	w.began = time.Now()
	w.tracker, t.running[w], t.byKey[w.key] = t, true, append(t.byKey[w.key], w)
	t.busy[w.lease]++
	return ctx, func() { t.end(w) }
}

func (t *Tracker) end(w *work) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.cancel(nil)
	w.lease.End(w.partition)
	delete(t.running, w)
	t.busy[w.lease]--
	if t.busy[w.lease] == 0 {
		delete(t.busy, w.lease)
	}
	t.byKey[w.key] = slices.DeleteFunc(t.byKey[w.key], func(other *work) bool { return other == w })
	if len(t.byKey[w.key]) == 0 {
		delete(t.byKey, w.key)
	}
	if w.grace != nil {
		w.grace.Stop()
	}
	if w.grace != nil || w.lease.Closed() {
		t.notify()
	}
}

// Oldest returns the object of the work that has been running for longest, and when that began. The time is zero if
// there is none. Background work does not count, because it is meant to last.
func (t *Tracker) Oldest() (key Key, began time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for w := range t.running {
		if !w.background && (began.IsZero() || w.began.Before(began)) {
			key, began = w.key, w.began
		}
	}
	return key, began
}

// ShutDown lets no more work start, and waits for the work that is running.
func (t *Tracker) ShutDown() {
	t.update(func() { t.shuttingDown = true })
	t.Await(context.Background(), func(s Snapshot) bool { return s.InUse.IsEmpty() })
}

func (b *barrier) blocks(version string) bool {
	return b != nil && version != "" && version != b.later && !request.Newer(version, b.version)
}

// usualCacheLag is how long a barrier may block work before a read is made to check it.
const usualCacheLag = 2 * time.Second

// CheckBarrier lets a resourceVersion past an object's barrier if isLatest confirms it. It asks if the two versions
// cannot be compared, or if the barrier has stood for long, as after a restore of etcd. isLatest must read the object
// uncached: that read begins after the drain was seen, so what it finds comes after the drain.
func (t *Tracker) CheckBarrier(key Key, version string, isLatest func() (bool, error)) error {
	t.mu.Lock()
	b := t.barriers[key]
	inDoubt := b.blocks(version) &&
		(!request.Ordered(version) || !request.Ordered(b.version) || time.Since(b.since) > usualCacheLag)
	t.mu.Unlock()
	if !inDoubt {
		return nil
	}
	if latest, err := isLatest(); err != nil || !latest {
		return err
	}
	// The barrier stays, because another informer of the kind may still have a version from before the
	// drain. A drain that began during the read has a new barrier, which this does not affect.
	t.mu.Lock()
	defer t.mu.Unlock()
	b.later = version
	return nil
}

// PruneBarriers forgets the drains that every cache has long since seen. It keeps all of them while
// the member has a problem, because a cache may then be stale for any length of time.
func (t *Tracker) PruneBarriers() {
	const maxCacheLag = 15 * time.Minute
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.barriers, func(_ Key, b *barrier) bool {
		return t.problem.Sentence == "" && time.Since(b.since) > maxCacheLag
	})
}
