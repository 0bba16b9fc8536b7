// Package partitioncache is a controller-runtime cache that holds only a member's partitions of the
// Ring's kinds, and changes partitions without restarting an informer.
package partitioncache

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/request"
)

// Options configure a Cache. All but Joinable are required.
type Options struct {
	Ring    string
	Tracker *inflight.Tracker
	Log     logr.Logger
	// Cache must have its Scheme, Mapper and HTTPClient set.
	Cache cache.Options
	// Joinable is set for a member that can be elected. While it finds no Ring to join, the guarded kinds are the sharded ones.
	Joinable func(*v1alpha1.Ring) bool
}

// Observer is told of the objects of one kind while that is sharded, before any handler is.
type Observer interface {
	Deleted(name types.NamespacedName, partition int)
	// Gained has the objects that are announced at low priority, in their order.
	Gained([]types.NamespacedName)
}

// Cache keeps all of a member's informers on the same partitions. Call [Cache.Run] in place of Start.
type Cache struct {
	cache.Cache
	Labels  Labels
	opts    Options
	commits request.Recorder

	mu      sync.RWMutex
	watches map[*partitionWatch]bool
	guards  map[schema.GroupKind][]Observer
	// share is what a new informer starts with.
	share share
}

// share is everything that decides the filters.
type share struct {
	// spec is that of the latest Ring. It stays when the Ring goes, so that the caches do not fill up.
	spec        v1alpha1.RingSpec
	partitions  v1alpha1.PartitionSet
	all, noRing bool
}

// New returns a Cache that holds no partitions yet.
func New(config *rest.Config, opts Options) (_ *Cache, err error) {
	c := &Cache{
		opts: opts, watches: map[*partitionWatch]bool{}, guards: map[schema.GroupKind][]Observer{},
		Labels: Labels{Partition: v1alpha1.PartitionLabel(opts.Ring), Drain: v1alpha1.DrainLabel(opts.Ring)},
	}
	inner := opts.Cache
	inner.NewInformer = c.newInformer
	inner.HTTPClient = request.WrapClient(inner.HTTPClient, func(next http.RoundTripper) http.RoundTripper { return selectorTransport{next} })
	c.Cache, err = cache.New(config, inner)
	return c, err
}

// newInformer puts a partitionWatch under the informer of every kind, because any kind can be added to the Ring later.
func (c *Cache) newInformer(upstream toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	// Neither look-up fails here, because controller-runtime has just made both itself.
	kind, _ := apiutil.GVKForObject(example, c.opts.Cache.Scheme)
	var resource schema.GroupResource
	if mapping, err := c.opts.Cache.Mapper.RESTMapping(kind.GroupKind(), kind.Version); err == nil {
		resource = mapping.Resource.GroupResource()
	}
	goType := reflect.TypeOf(example).Elem()
	w := &partitionWatch{
		source: source{upstream: toolscache.ToListerWatcherWithContext(upstream), resource: resource, labels: c.Labels},
		kind:   kind.GroupKind(), log: c.opts.Log, tracker: c.opts.Tracker, guards: func() []Observer { return c.guardsOf(kind.GroupKind()) },
		newObject: func() client.Object {
			obj := reflect.New(goType).Interface().(client.Object)
			obj.GetObjectKind().SetGroupVersionKind(kind)
			return obj
		},
		events: make(chan watch.Event), flushed: make(chan struct{}, 1), stopped: make(chan struct{}),
		watcher: request.Watcher{Interrupts: make(chan func(context.Context))},
		merger:  merger{labels: c.Labels, objects: map[types.NamespacedName]Entry{}},
	}
	newInformer := c.opts.Cache.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	inner := newInformer(w.listerWatcher(), example, resync, indexers)
	w.store = inner.GetStore()
	return &informer{SharedIndexInformer: inner, watch: w, register: c.register}
}

func (c *Cache) register(w *partitionWatch) (unregister func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.merger.filter, c.watches[w] = c.filterOf(w), true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watches, w)
		close(w.stopped)
	}
}

func (c *Cache) filterOf(w *partitionWatch) filter {
	s := c.share
	i := slices.IndexFunc(s.spec.Resources, func(r v1alpha1.Resource) bool { return r.GroupResource() == w.resource })
	switch {
	case i < 0 && (len(c.guards[w.kind]) == 0 || (!s.noRing && !s.all)):
		return filter{}
	case s.all:
		return filter{sharded: true, all: true}
	case i >= 0 && s.spec.Resources[i].WhenUnowned == v1alpha1.UnownedShare && len(s.spec.Resources[i].Owners) > 0:
		return filter{sharded: true, partitions: s.partitions, unowned: true, total: int(s.spec.Partitions)}
	default:
		return filter{sharded: true, partitions: s.partitions}
	}
}

// Locate returns the newest Entry that any informer has for an object, unless that is cached only as an
// input. It fails only if the kind is not sharded.
func (c *Cache) Locate(key inflight.Key) (newest Entry, cached bool, err error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	sharded, input := false, false
	for w := range c.watches {
		if w.kind != key.Kind {
			continue
		}
		e, has, f := w.locate(key.NamespacedName)
		if sharded = sharded || f.sharded; has && f.sharded && (!cached || request.Newer(e.Version, newest.Version)) {
			newest, cached, input = e, true, f.isInput(e.Partition)
		}
	}
	if !sharded {
		return Entry{}, false, fmt.Errorf("%s is not sharded: list it in Ring %s, and build its controller on the member", key.Kind, c.opts.Ring)
	}
	return newest, cached && !input, nil
}

// PartitionOf returns the partition of a cached object, or -1 if it has none or is not cached.
func (c *Cache) PartitionOf(resource schema.GroupResource, name types.NamespacedName) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if w.resource != resource {
			continue
		}
		if e, cached, _ := w.locate(name); cached {
			return e.Partition
		}
	}
	return -1
}

// IsPartial reports whether the cache holds only some partitions of a kind.
func (c *Cache) IsPartial(kind schema.GroupKind) bool {
	return slices.ContainsFunc(c.watchesOf(kind), func(w *partitionWatch) bool { return w.filter().partial() })
}

// Announce tells the controllers of a gained object again, this time at normal priority.
func (c *Cache) Announce(ctx context.Context, key inflight.Key) {
	for _, w := range c.watchesOf(key.Kind) {
		w.announce(ctx, key.NamespacedName)
	}
}

func (c *Cache) watchesOf(kind schema.GroupKind) (found []*partitionWatch) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if w.kind == kind {
			found = append(found, w)
		}
	}
	return found
}

// AddGuard records that a kind has a guarded controller.
func (c *Cache) AddGuard(kind schema.GroupKind, guard Observer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.guards[kind] = append(c.guards[kind], guard)
}

func (c *Cache) guardsOf(kind schema.GroupKind) []Observer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.guards[kind]
}

// shardedWatches returns the watches of the Ring's kinds, and of kinds that have left the Ring but are still filtered.
func (c *Cache) shardedWatches() []*partitionWatch {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.watches)), func(w *partitionWatch) bool {
		return !c.filterOf(w).sharded && !w.filter().sharded
	})
}

// Failures returns the failing requests for the sharded kinds.
func (c *Cache) Failures() []request.Failure {
	all := c.commits.Failures()
	for _, w := range c.shardedWatches() {
		all = slices.Concat(all, w.watcher.Failures(), w.changeLists.Failures())
	}
	return all
}

// Recheck repeats the lists that failed, unless partitions are pending: Run is then retrying them itself.
func (c *Cache) Recheck(ctx context.Context) {
	if c.opts.Tracker.Snapshot().Pending.Partitions.IsEmpty() {
		for _, w := range c.shardedWatches() {
			w.changeLists.Recheck(ctx)
		}
	}
}
