package shard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/assign"
	"github.com/signet-k8s/signet/internal/tenure"
)

var errGraceOver = errors.New("the object is being handed over, and the grace period has passed")

type objectKey struct {
	kind schema.GroupKind
	types.NamespacedName
}

// term is a tenure with the Ring and the Lease that it belongs to.
type term struct {
	*tenure.Tenure
	ring, lease types.UID
	leaseName   string
	// awaited is whether the table waits for this member's answer, and unsettled whether for anyone's.
	awaited, unsettled bool
}

// work is a running reconcile, or the answer to a drain.
type work struct {
	term      *term
	key       objectKey
	partition int
	cancel    context.CancelCauseFunc
	grace     *time.Timer // set once it is holding something up
}

type workKey struct{}

// gate is where the table, the Lease and the reconciles meet. All work starts and ends here.
type gate struct {
	gracePeriod time.Duration

	mu           sync.Mutex
	ring         *v1alpha1.Ring
	term         *term // the latest; nil before the first
	running      map[*work]bool
	barred       map[objectKey]*bar
	shuttingDown bool
	problem      string        // why the member cannot serve, if it cannot
	withObjects  bool          // whether any holder would have that problem
	changed      chan struct{} // closed and replaced when a snapshot would differ
}

// bar keeps work off an object that is draining, up to the version that asked for it. The drain is
// seen through a watch of its own, which can be ahead of the cache.
type bar struct {
	version string
	since   time.Time
	// later is a version that a read has shown to come after the drain, where versions have no order.
	later string
}

func (b *bar) blocks(version string) bool {
	return b != nil && version != "" && version != b.later && !newer(version, b.version)
}

func newGate(gracePeriod time.Duration) *gate {
	return &gate{gracePeriod: gracePeriod, running: map[*work]bool{}, barred: map[objectKey]*bar{}, changed: make(chan struct{})}
}

// snapshot is the gate at one moment. Without a valid term it has only the first five fields.
type snapshot struct {
	changed      <-chan struct{}
	ring         *v1alpha1.Ring
	shuttingDown bool
	problem      string
	withObjects  bool
	// inUse is what the caches must hold. A reconcile that has been fenced may still read them, and
	// would take a missing object for a deleted one.
	inUse v1alpha1.PartitionSet

	term                  *term
	leaseName             string
	deadline              time.Time
	closed                bool
	awaited, unsettled    bool
	granted, active, held v1alpha1.PartitionSet
	pending               tenure.Gain
	answer                v1alpha1.Answer
}

func (g *gate) snapshot() snapshot {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := snapshot{changed: g.changed, ring: g.ring, shuttingDown: g.shuttingDown, problem: g.problem, withObjects: g.withObjects}
	if t := g.term; t != nil && t.Valid(time.Now()) {
		s.term, s.leaseName, s.deadline, s.closed = t, t.leaseName, t.Deadline(), t.Closed()
		s.awaited, s.unsettled = t.awaited, t.unsettled
		s.granted, s.held, s.pending, s.answer = t.Granted(), t.Held(), t.Pending(), t.Answer()
		s.active = s.granted.Difference(s.pending.Partitions)
	}
	s.inUse = s.held
	for w := range g.running {
		s.inUse.Insert(w.partition)
	}
	return s
}

// update makes a change under the lock, and brings the term and the running work into line with it.
func (g *gate) update(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
	if t := g.term; t != nil {
		same := g.ring != nil && g.ring.UID == t.ring
		if g.shuttingDown || !same || g.ring.DeletionTimestamp != nil {
			t.Close()
		}
		if same {
			table := assign.ReadTable(&g.ring.Status)
			row := table.RowOf(t.lease)
			t.Apply(table.Epoch, row.Partitions)
			t.awaited, t.unsettled = row.IsReleasing(), slices.ContainsFunc(table.Rows, assign.Row.IsReleasing)
		}
	}
	for w := range g.running {
		if !w.term.Valid(time.Now()) {
			w.cancel(ErrFenced)
		} else if !w.term.Granted().Has(w.partition) {
			g.hurry(w)
		}
	}
	g.notify()
}

func (g *gate) notify() {
	close(g.changed)
	g.changed = make(chan struct{})
}

func (g *gate) hurry(w *work) {
	if w.grace == nil {
		w.grace = time.AfterFunc(g.gracePeriod, func() { w.cancel(errGraceOver) })
	}
}

func (g *gate) setRing(ring *v1alpha1.Ring)        { g.update(func() { g.ring = ring }) }
func (g *gate) open(t *term)                       { g.update(func() { g.term = t }) }
func (g *gate) expire()                            { g.update(func() { g.term.Expire() }) }
func (g *gate) activate(t *term, gain tenure.Gain) { g.update(func() { t.Activate(gain) }) }

func (g *gate) setProblem(problem string, withObjects bool) {
	g.update(func() { g.problem, g.withObjects = problem, withObjects })
}

func (g *gate) renewed(sent time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.term.Renewed(sent, time.Now())
}

// shutDown lets no more work start, and waits for what is running.
func (g *gate) shutDown() {
	g.update(func() { g.shuttingDown = true })
	for {
		g.mu.Lock()
		idle, changed := len(g.running) == 0, g.changed
		g.mu.Unlock()
		if idle {
			return
		}
		<-changed
	}
}

// begin starts a reconcile of that version of an object, if it may start. The caller must call end.
func (g *gate) begin(ctx context.Context, key objectKey, partition int, version string) (_ context.Context, end func(), ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.barred[key].blocks(version) {
		return nil, nil, false
	}
	return g.admit(ctx, key, partition)
}

// unorderedBar returns the bar that blocks a version only because the two cannot be compared.
func (g *gate) unorderedBar(key objectKey, version string) *bar {
	g.mu.Lock()
	defer g.mu.Unlock()
	if b := g.barred[key]; b.blocks(version) && (!ordered(version) || !ordered(b.version)) {
		return b
	}
	return nil
}

// passBar lets one version past a bar. The bar stays, because another informer of the kind may still
// have a version from before the drain. A new drain has a new bar, which this does not affect.
func (g *gate) passBar(b *bar, version string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	b.later = version
}

// beginRelease bars a draining object. Once nothing is working on it, it starts the work of answering,
// which keeps the partition from being handed over in the meantime.
func (g *gate) beginRelease(ctx context.Context, key objectKey, partition int, version string) (_ context.Context, end func(), ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.term == nil || !g.term.Granted().Has(partition) {
		return nil, nil, false
	}
	g.barred[key] = &bar{version: version, since: time.Now()}
	busy := false
	for w := range g.running {
		if w.key == key {
			g.hurry(w)
			busy = true
		}
	}
	if busy {
		return nil, nil, false
	}
	return g.admit(ctx, key, partition)
}

func (g *gate) admit(ctx context.Context, key objectKey, partition int) (context.Context, func(), bool) {
	if g.term == nil || !g.term.Begin(partition, time.Now()) {
		return nil, nil, false
	}
	w := &work{term: g.term, key: key, partition: partition}
	ctx, w.cancel = context.WithCancelCause(context.WithValue(ctx, workKey{}, w))
	g.running[w] = true
	return ctx, func() { g.end(w) }, true
}

func (g *gate) end(w *work) {
	g.mu.Lock()
	defer g.mu.Unlock()
	w.cancel(nil)
	w.term.End(w.partition)
	delete(g.running, w)
	if w.grace != nil {
		w.grace.Stop()
	}
	if w.grace != nil || w.term.Closed() {
		g.notify()
	}
}

// liftOldBars forgets drains that every cache has long since seen. A member with a problem may have
// a cache that has seen nothing since.
func (g *gate) liftOldBars() {
	const longerThanAnyLag = 15 * time.Minute
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.barred, func(_ objectKey, b *bar) bool { return g.problem == "" && time.Since(b.since) > longerThanAnyLag })
}

// mayWrite reports whether a request made under ctx may be sent.
func (g *gate) mayWrite(ctx context.Context) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if w, ok := ctx.Value(workKey{}).(*work); ok {
		// Something that outlives its reconcile counts for as long as the partition stays.
		return w.term.Valid(now) && (g.running[w] || w.term.Granted().Has(w.partition))
	}
	// A reconcile from an earlier Lease could be behind a request that does not say whose it is.
	for w := range g.running {
		if w.term != g.term {
			return false
		}
	}
	return g.term != nil && g.term.Valid(now)
}
