package inflight

import (
	"context"
	"maps"
	"time"

	"github.com/signet-k8s/signet/internal/member/request"
)

// workKey is the context key under which a request carries the work that made it.
type workKey struct{}

// Begin starts work on that resourceVersion of an object, if it may start. The caller must then call end.
func (t *Tracker) Begin(ctx context.Context, key Key, partition int, version string) (_ context.Context, end func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.barriers[key].blocks(version) {
		return nil, nil, false
	}
	return t.beginLocked(ctx, key, partition)
}

// BeginDrain keeps new work off an object whose drain was requested at that resourceVersion. It does
// not wait: if work still runs on the object, it starts that work's grace period and returns false.
// Otherwise it starts the work of answering, which holds the partition until end is called.
func (t *Tracker) BeginDrain(ctx context.Context, key Key, partition int, version string) (_ context.Context, end func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lease == nil || !t.lease.Granted().Has(partition) {
		return nil, nil, false
	}
	t.barriers[key] = &barrier{version: version, since: time.Now()}
	busy := false
	for w := range t.running {
		if w.key == key {
			t.cancelAfterGrace(w)
			busy = true
		}
	}
	if busy {
		return nil, nil, false
	}
	return t.beginLocked(ctx, key, partition)
}

func (t *Tracker) beginLocked(ctx context.Context, key Key, partition int) (context.Context, func(), bool) {
	if t.lease == nil || !t.lease.Begin(partition, time.Now()) {
		return nil, nil, false
	}
	w := &work{lease: t.lease, key: key, partition: partition}
	ctx, w.cancel = context.WithCancelCause(context.WithValue(ctx, workKey{}, w))
	t.running[w] = true
	return ctx, func() { t.end(w) }, true
}

func (t *Tracker) end(w *work) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.cancel(nil)
	w.lease.End(w.partition)
	delete(t.running, w)
	if w.grace != nil {
		w.grace.Stop()
	}
	if w.grace != nil || w.lease.Closed() {
		t.notify()
	}
}

// ShutDown lets no more work start, and waits for the work that is running.
func (t *Tracker) ShutDown() {
	t.update(func() { t.shuttingDown = true })
	t.Await(context.Background(), func(s Snapshot) bool { return s.InUse.IsEmpty() })
}

func (b *barrier) blocks(version string) bool {
	return b != nil && version != "" && version != b.later && !request.Newer(version, b.version)
}

// CheckUnordered lets a resourceVersion past an object's barrier if the two versions cannot be compared
// and isLatest confirms it. isLatest must read the object uncached: that read begins after the drain
// was seen, so what it finds comes after the drain.
func (t *Tracker) CheckUnordered(key Key, version string, isLatest func() (bool, error)) error {
	t.mu.Lock()
	b := t.barriers[key]
	unordered := b.blocks(version) && (!request.Ordered(version) || !request.Ordered(b.version))
	t.mu.Unlock()
	if !unordered {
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
	maps.DeleteFunc(t.barriers, func(_ Key, b *barrier) bool { return t.problem.Sentence == "" && time.Since(b.since) > maxCacheLag })
}
