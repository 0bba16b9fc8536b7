package shard

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/callstack"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
	"github.com/signet-k8s/signet/pkg/shard/internal/trial"
)

// requeueDelay is the wait of a request whose object is cached but may not be worked on yet. Dropping
// the request would lose it if the partition came straight back.
const requeueDelay = 250 * time.Millisecond

// guard calls a reconciler only for objects that the member holds, and tracks each call as in-flight work.
type guard struct {
	kind       schema.GroupVersionKind
	next       reconcile.Reconciler
	tracker    *inflight.Tracker
	locate     func(inflight.Key) (_ partitioncache.Entry, cached bool, _ error)
	labels     partitioncache.Labels
	live       client.Reader
	announce   func(context.Context, inflight.Key)
	takeInHand func(context.Context, schema.GroupVersionKind) (_ context.Context, release func())
	admit      func(context.Context, inflight.Work) (leave trial.Leave, later reconcile.Result)
	tenantOf   func(schema.GroupVersionKind, types.NamespacedName) string

	tombstones tombstones
	// unplaced has the time of the first request for each object that is cached but has no partition.
	unplaced   syncmap.Map[types.NamespacedName, time.Time]
	backlog    backlog
	meter      *load.Meter
	reconciles *reconcileCounts
	demand     demand
	blockage   blockage
	liveReads  request.Recorder
}

// Guard wraps the reconciler of a controller for obj's kind, which must be one of the Ring's. If mgr is a [Member], the
// reconciler is called only for objects that the member holds, and for those it saw deleted. A handover waits for it
// to return, and cancels its context after the grace period.
//
// On any other manager Guard returns reconciler as it is, so a project's own tests run unchanged.
func Guard(mgr manager.Manager, obj client.Object, reconciler reconcile.Reconciler) reconcile.Reconciler {
	// An interface also finds a Member that a project has embedded in a manager of its own.
	if member, ok := mgr.(interface {
		newGuard(client.Object, reconcile.Reconciler) reconcile.Reconciler
	}); ok {
		return member.newGuard(obj, reconciler)
	}
	return reconciler
}

func (g *guard) Deleted(name types.NamespacedName, partition int) { g.tombstones.add(name, partition) }

func (g *guard) Gained(names []types.NamespacedName) { g.backlog.add(names) }

func (g *guard) HasBacklog() bool { return g.backlog.len() > 0 }

func (g *guard) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if w, ok := ctx.Value(workersKey{}).(*workers); ok {
		w.guard.Store(g)
		g.demand.workers.Store(w)
	}
	g.blockage.move()
	turn := g.backlog.remove(req.NamespacedName)
	result, err := g.reconcile(ctx, req, turn)
	// A retry or a timer keeps its request's priority, and only the first pass after a gain may wait behind edits.
	if turn != notGained && result.Priority == nil && (err != nil || !result.IsZero()) {
		result.Priority = new(0)
	}
	return result, err
}

func (g *guard) reconcile(ctx context.Context, req reconcile.Request, turn turn) (reconcile.Result, error) {
	key := inflight.Key{Kind: g.kind.GroupKind(), NamespacedName: req.NamespacedName}
	// The tombstone is read first, so that this call cannot remove one that a later deletion adds.
	tombstone := g.tombstones.get(req.NamespacedName)
	seen, cached, err := g.locate(key)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case !cached && seen.Version != "":
		// The object is only an input, and is announced again if it becomes the member's.
		if seen.Partition < 0 {
			g.unplaced.Update(req.NamespacedName, func(since time.Time) time.Time { return cmp.Or(since, time.Now()) })
		}
		g.tombstones.remove(req.NamespacedName, tombstone)
		return reconcile.Result{}, nil
	case !cached && tombstone != nil && g.tracker.Snapshot().Grants(tombstone.partition):
		seen = partitioncache.Entry{Partition: tombstone.partition}
	case !cached || (seen.Draining && !g.tracker.Snapshot().Elected):
		// The object has moved or is moving. The informer announces it again if it comes back.
		g.tombstones.remove(req.NamespacedName, tombstone)
		return reconcile.Result{}, nil
	}

	err = g.tracker.CheckBarrier(key, seen.Version, func() (bool, error) {
		obj, err := g.getLive(ctx, req.NamespacedName)
		return obj != nil && obj.ResourceVersion == seen.Version, err
	})
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("checking whether the object's drain is over: %w", err)
	}
	ctx, end, ok := g.begin(ctx, key, seen)
	if !ok {
		return reconcile.Result{RequeueAfter: requeueDelay}, nil
	}
	defer end()
	work, _ := inflight.WorkOf(ctx)
	stays := func(e partitioncache.Entry) bool { return work.Elected || e.StaysIn(seen.Partition) }
	// The partition cannot move any more, but the object may have moved since it was located.
	if again, stillCached, _ := g.locate(key); stillCached != cached || (cached && !stays(again)) {
		return reconcile.Result{RequeueAfter: time.Millisecond}, nil
	}
	if !cached {
		// A filtered watch reports a move and a deletion alike, so only a read can tell which this was.
		obj, err := g.getLive(ctx, req.NamespacedName)
		if err != nil {
			return reconcile.Result{}, fmt.Errorf("checking whether the object was deleted: %w", err)
		}
		// An object that is still in the partition has left the user's own selector, which controllers see as a deletion.
		if obj != nil && !stays(g.labels.EntryOf(obj)) {
			g.tombstones.remove(req.NamespacedName, tombstone)
			return reconcile.Result{}, nil
		}
	}
	leave, later := g.admit(ctx, work)
	if leave == nil {
		if turn == inOrder && later.RequeueAfter == requeueDelay {
			g.backlog.add([]types.NamespacedName{req.NamespacedName})
			later.Priority = new(handler.LowPriority)
		}
		return later, nil
	}
	panicked := true
	defer func() { leave(panicked) }()
	defer g.blockage.begin(reconciling{work, seen.Version})()
	if starved, ok := g.backlog.count(turn == inOrder); ok {
		g.announce(ctx, inflight.Key{Kind: key.Kind, NamespacedName: starved})
	}
	// A pass that a move has caused is no load. If it counted, each move would call for the next.
	if turn == notGained {
		defer g.meter.Begin(work.Partition, func() string { return load.Sample(key.Kind, key.NamespacedName) })()
		defer g.demand.begin()()
	}
	ctx, release := g.takeInHand(ctx, g.kind)
	defer release()
	var result reconcile.Result
	defer func() { g.reconciles.add(work, panicked || err != nil) }()
	callstack.Mark(func() {
		defer failIfIncomplete(&err)
		result, err = g.next.Reconcile(ctx, req)
	})
	panicked = false
	if err == nil && result.IsZero() {
		g.tombstones.remove(req.NamespacedName, tombstone)
	}
	return result, err
}

// begin starts the work, and waits a moment if its partition is pending. One informer announces the
// objects of a gained partition just before the last informer has it.
func (g *guard) begin(
	ctx context.Context, key inflight.Key, seen partitioncache.Entry,
) (context.Context, func(), bool) {
	if work, end, ok := g.tracker.Begin(ctx, key, seen.Partition, seen.Version); ok {
		return work, end, true
	}
	waiting, cancel := context.WithTimeout(context.Background(), requeueDelay)
	defer cancel()
	g.tracker.Await(waiting, func(s inflight.Snapshot) bool { return !s.IsPending(seen.Partition) })
	return g.tracker.Begin(ctx, key, seen.Partition, seen.Version)
}

// getLive reads an object's metadata uncached. It returns nil if the object does not exist.
func (g *guard) getLive(ctx context.Context, name types.NamespacedName) (*metav1.PartialObjectMetadata, error) {
	return request.Read(ctx, &g.liveReads, "get a "+g.kind.GroupKind().String(),
		func(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
			ctx, cancel := context.WithTimeout(ctx, request.Timeout)
			defer cancel()
			obj := &metav1.PartialObjectMetadata{}
			obj.SetGroupVersionKind(g.kind)
			if err := g.live.Get(ctx, name, obj); err != nil {
				return nil, notfound.Ignore(err, name.Name)
			}
			return obj, nil
		})
}
