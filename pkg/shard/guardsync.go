package shard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// guardRetryDelay is the wait of a key after the guard's own failure, such as a read that timed out.
const guardRetryDelay = 5 * time.Second

// probeName is no object's name, because a namespace has no dot.
var probeName = toolscache.ObjectName{Namespace: "signet.dev", Name: "worker-probe"}

// GuardSync is [Guard] for the function that a work queue's workers call with each key. A string
// key is namespace/name, or the name of a cluster-scoped object. addAfter is that queue's AddAfter.
//
// The returned function calls syncHandler only for objects that this member holds, and for those it saw
// deleted. It returns nil for any other key, and queues the key again itself if it may be due later.
//
// The member joins the Ring only once a worker runs. To find that out, it queues the key
// signet.dev/worker-probe, so workers must pass every key to the returned function. It queues that key again during a
// long sync, to learn whether a worker is free.
func GuardSync[Key toolscache.ObjectName | string](
	m *Member, obj client.Object, addAfter func(Key, time.Duration), syncHandler func(context.Context, Key) error,
) func(context.Context, Key) error {
	guarded := m.newGuard(obj, reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if err := syncHandler(ctx, keyOf[Key](toolscache.NamespacedNameAsObjectName(req.NamespacedName))); err != nil {
			return reconcile.Result{}, syncError{err}
		}
		return reconcile.Result{}, nil
	}))
	probe := &workerProbe{send: func() { addAfter(keyOf[Key](probeName), 0) }, arrived: make(chan struct{}), log: m.log}
	_ = m.Add(probe) // Add fails only on a member that has stopped, which lets no work start.
	workers := &blockage{}
	if g, ok := guarded.(*guard); ok { // Otherwise the scheme lacks obj's type, and each call says so.
		workers = &g.blockage
	}
	workers.setProbe(probe.send)

	return func(ctx context.Context, key Key) error {
		name, err := nameOf(key)
		if err != nil {
			return fmt.Errorf("shard.GuardSync needs keys of the form namespace/name: %w", err)
		}
		if name == probeName {
			workers.move()
			probe.once.Do(func() { close(probe.arrived) })
			return nil
		}
		result, err := guarded.Reconcile(ctx, reconcile.Request{NamespacedName: name.AsNamespacedName()})
		if failed, ok := errors.AsType[syncError](err); ok {
			return failed.error
		}
		// Many controllers drop a key after a few errors, so returning the guard's error is not enough.
		if err != nil && !errors.Is(err, reconcile.TerminalError(nil)) {
			result.RequeueAfter = guardRetryDelay
		}
		if result.RequeueAfter > 0 {
			addAfter(key, result.RequeueAfter)
		}
		return err
	}
}

// syncError tells the controller's own errors from the guard's.
type syncError struct{ error }

func keyOf[Key toolscache.ObjectName | string](name toolscache.ObjectName) Key {
	if key, ok := any(name).(Key); ok {
		return key
	}
	return any(name.String()).(Key)
}

func nameOf[Key toolscache.ObjectName | string](key Key) (toolscache.ObjectName, error) {
	if name, ok := any(key).(toolscache.ObjectName); ok {
		return name, nil
	}
	return toolscache.ParseObjectName(any(key).(string))
}

// workerProbe is a runnable that is warm once a worker has taken a key from the queue. A controller
// may wait for informers that the member knows nothing of, so its own synced caches do not show that.
type workerProbe struct {
	send    func()
	arrived chan struct{}
	once    sync.Once
	log     logr.Logger
}

func (p *workerProbe) Warmup(ctx context.Context) error {
	defer time.AfterFunc(10*time.Second, func() {
		p.log.Info("Not joining the Ring until a worker calls the function that GuardSync returned")
	}).Stop()
	p.send()
	select {
	case <-p.arrived:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (*workerProbe) Start(context.Context) error { return nil }
