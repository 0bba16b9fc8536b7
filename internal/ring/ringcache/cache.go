// Package ringcache keeps each Ring compiled, on every replica, for the webhook and the controllers.
package ringcache

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/metrics"
)

// Cache holds the Entry of every Ring.
type Cache struct {
	rings    client.Reader
	compiler *compiler
	loaded   atomic.Bool

	mu      sync.RWMutex
	entries map[string]*Entry
	changed chan struct{} // closed and replaced at each change
	queues  []workqueue.TypedRateLimitingInterface[ctrl.Request]
}

// Setup adds a Cache to the manager.
func Setup(
	mgr ctrl.Manager, discoveryClient discovery.ServerResourcesInterface, serverNamespace string, unserved Unserved,
) (*Cache, error) {
	c := &Cache{
		rings: mgr.GetCache(), entries: map[string]*Entry{}, changed: make(chan struct{}),
		compiler: &compiler{
			namespace: serverNamespace, doubted: map[string]bool{},
			discovery: discoveryCache{client: discoveryClient, absences: map[schema.GroupResource]streak.Streak{}},
		},
	}
	// The controller's name is a label value in the server's metrics, so it must not change.
	return c, ctrl.NewControllerManagedBy(mgr).Named("rulebook").For(&v1alpha1.Ring{}).
		WatchesRawSource(c.recompileAfter(unserved)).
		WithOptions(controller.Options{NeedLeaderElection: new(false)}).Complete(c)
}

// Check fails until every Ring that was there at the start has been compiled.
func (c *Cache) Check(ctx context.Context) error {
	if c.loaded.Load() {
		return nil
	}
	var rings v1alpha1.RingList
	if err := c.rings.List(ctx, &rings, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for _, ring := range rings.Items {
		if c.Get(ring.Name) == nil {
			return fmt.Errorf("still compiling Ring %s", ring.Name)
		}
	}
	c.loaded.Store(true)
	return nil
}

// Get returns a Ring's entry, or nil.
func (c *Cache) Get(name string) *Entry {
	entry, _ := c.get(name)
	return entry
}

func (c *Cache) get(name string) (*Entry, <-chan struct{}) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[name], c.changed
}

// Await returns a Ring's entry once it has no problems and Covers that UID and generation.
// At the deadline it returns what there is, which may be nil. The leader can be ahead of this replica.
func (c *Cache) Await(name string, uid types.UID, generation int64, deadline time.Time) *Entry {
	for {
		entry, changed := c.get(name)
		if entry.Covers(uid, generation) && !entry.unresolved() {
			return entry
		}
		// An edit that cannot be compiled for now leaves the earlier spec registered, and so in force.
		if entry != nil && entry.lastGood.Covers(uid, generation) {
			return entry.lastGood
		}
		select {
		case <-changed:
		case <-time.After(time.Until(deadline)):
			return entry
		}
	}
}

// Source makes a controller reconcile each Ring whose entry has changed.
func (c *Cache) Source() source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.queues = append(c.queues, queue)
		return nil
	})
}

// Reconcile compiles a Ring.
func (c *Cache) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := c.rings.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		c.set(req.Name, nil)
		delete(c.compiler.doubted, req.Name)
		metrics.Forget(req.Name)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}

	old := c.Get(ring.Name)
	entry := c.compiler.compile(ring, old)
	if entry != old {
		c.set(ring.Name, entry)
	}
	if entry.unresolved() || c.compiler.doubted[ring.Name] {
		return ctrl.Result{RequeueAfter: retryInterval}, nil
	}
	return ctrl.Result{RequeueAfter: wait.Jitter(refreshInterval, 0.2)}, nil
}

func (c *Cache) set(name string, entry *Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry == nil {
		delete(c.entries, name)
	} else {
		c.entries[name] = entry
	}
	close(c.changed)
	c.changed = make(chan struct{})
	for _, queue := range c.queues {
		queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
}

// recompileAfter has every Ring compiled against new discovery, at most once in each retryInterval.
func (c *Cache) recompileAfter(unserved Unserved) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			select {
			case <-ctx.Done():
				return
			case <-unserved:
			}
			c.compiler.discovery.outdated.Store(true)
			c.mu.RLock()
			defer c.mu.RUnlock()
			for name := range c.entries {
				queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
			}
		}, retryInterval)
		return nil
	})
}
