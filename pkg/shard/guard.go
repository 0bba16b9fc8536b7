package shard

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// lookAgain is the wait for a request whose object is cached but may not be worked on. Soon either
// it may, or it has left the cache. Dropping it could lose it if the partition comes straight back.
const lookAgain = 250 * time.Millisecond

// Guard wraps the reconciler of a controller for obj's kind, which must be one of the Ring's. The
// reconciler is called only for objects that this member holds, and for those it saw deleted. A
// handover waits for it to return, and cancels its context after the grace period.
func (m *Member) Guard(obj client.Object, reconciler reconcile.Reconciler) reconcile.Reconciler {
	kind, err := apiutil.GVKForObject(obj, m.GetScheme())
	if err != nil {
		return reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, reconcile.TerminalError(fmt.Errorf("guarding %T: %w", obj, err))
		})
	}
	return &guard{member: m, kind: kind, next: reconciler, deleted: m.graves.plot(kind.GroupKind()), live: m.liveReaders.add(m.GetAPIReader(), kind)}
}

type guard struct {
	member  *Member
	kind    schema.GroupVersionKind
	next    reconcile.Reconciler
	deleted *plot
	live    *liveReader
}

func (g *guard) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	m, key := g.member, objectKey{g.kind.GroupKind(), req.NamespacedName}
	// Read first, so that a deletion during this reconcile leaves a grave of its own.
	grave := g.deleted.find(req.NamespacedName)
	seen, cached, err := m.feeds.locate(key)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case !cached && grave != nil && m.gate.snapshot().granted.Has(grave.partition):
		seen = entry{partition: grave.partition}
	case !cached || seen.draining:
		g.deleted.clear(req.NamespacedName, grave)
		return reconcile.Result{}, nil // It lives elsewhere, and is announced if it comes back.
	}

	if err := g.checkBar(ctx, key, seen.version); err != nil {
		return reconcile.Result{}, err
	}
	ctx, end, ok := g.begin(ctx, key, seen)
	if !ok {
		return reconcile.Result{RequeueAfter: lookAgain}, nil
	}
	defer end()
	// Now that the partition cannot move, make sure that the object had not.
	if again, stillCached, _ := m.feeds.locate(key); stillCached != cached || (cached && (again.partition != seen.partition || again.draining)) {
		return reconcile.Result{RequeueAfter: time.Millisecond}, nil
	}
	if !cached {
		if elsewhere, err := g.livesElsewhere(ctx, req, seen.partition); err != nil {
			return reconcile.Result{}, err
		} else if elsewhere {
			g.deleted.clear(req.NamespacedName, grave)
			return reconcile.Result{}, nil
		}
	}
	result, err := g.next.Reconcile(ctx, req)
	if err == nil && result.IsZero() {
		g.deleted.clear(req.NamespacedName, grave)
	}
	return result, err
}

// checkBar finds out whether a cached version, which is not draining, comes after the object's last
// drain, on an API whose versions do not tell. It does if it is the latest, as of a read that began
// after the drain was seen.
func (g *guard) checkBar(ctx context.Context, key objectKey, version string) error {
	b := g.member.gate.unorderedBar(key, version)
	if b == nil {
		return nil
	}
	live, err := g.live.get(ctx, key.NamespacedName)
	if err != nil {
		return fmt.Errorf("checking whether the object's drain is over: %w", err)
	}
	if live != nil && live.ResourceVersion == version {
		g.member.gate.passBar(b, version)
	}
	return nil
}

// begin waits a moment for a partition that is being gained: its objects are announced just before
// the last cache has them.
func (g *guard) begin(ctx context.Context, key objectKey, seen entry) (context.Context, func(), bool) {
	gate := g.member.gate
	if work, end, ok := gate.begin(ctx, key, seen.partition, seen.version); ok {
		return work, end, true
	}
	for timeout := time.After(lookAgain); ; {
		now := gate.snapshot()
		if !now.pending.Partitions.Has(seen.partition) {
			return gate.begin(ctx, key, seen.partition, seen.version)
		}
		select {
		case <-now.changed:
		case <-timeout:
			return nil, nil, false
		}
	}
}

// livesElsewhere tells a deletion from a change of labels, which a filtered watch reports alike.
func (g *guard) livesElsewhere(ctx context.Context, req reconcile.Request, partition int) (bool, error) {
	obj, err := g.live.get(ctx, req.NamespacedName)
	if err != nil {
		return false, fmt.Errorf("checking whether the object was deleted: %w", err)
	}
	if obj == nil {
		return false, nil
	}
	// If it is still ours, it has left the user's own selector, which controllers see as a deletion.
	live := g.member.feeds.labels.entryOf(obj)
	return live.partition != partition || live.draining, nil
}
