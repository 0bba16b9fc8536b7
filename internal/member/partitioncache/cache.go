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

// Options configure a Cache. All are required.
type Options struct {
	Ring    string
	Tracker *inflight.Tracker
	Log     logr.Logger
	// Cache must have its Scheme, Mapper and HTTPClient set.
	Cache cache.Options
}

// Cache keeps all of a member's informers on the same partitions. Call [Cache.Run] in place of Start.
type Cache struct {
	cache.Cache
	Labels  Labels
	opts    Options
	commits request.Recorder

	mu          sync.RWMutex
	watches     map[*partitionWatch]bool
	deleteHooks map[schema.GroupKind][]func(types.NamespacedName, int)
	// resources and partitions are what a new informer starts with.
	resources  []v1alpha1.Resource
	partitions v1alpha1.PartitionSet
}

// New returns a Cache that holds no partitions yet.
func New(config *rest.Config, opts Options) (_ *Cache, err error) {
	c := &Cache{
		opts: opts, watches: map[*partitionWatch]bool{}, deleteHooks: map[schema.GroupKind][]func(types.NamespacedName, int){},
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
		kind:   kind.GroupKind(), log: c.opts.Log,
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
	return &informer{SharedIndexInformer: inner, watch: w, register: c.register, onDelete: c.runDeleteHooks}
}

func (c *Cache) register(w *partitionWatch) (unregister func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.merger.filter, c.watches[w] = c.filterOf(w.resource), true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watches, w)
		close(w.stopped)
	}
}

func (c *Cache) filterOf(resource schema.GroupResource) filter {
	if !slices.ContainsFunc(c.resources, func(r v1alpha1.Resource) bool { return r.GroupResource() == resource }) {
		return filter{}
	}
	return filter{sharded: true, partitions: c.partitions}
}

// Locate returns the newest Entry that any informer has for an object. It fails only if the kind is not sharded.
func (c *Cache) Locate(key inflight.Key) (newest Entry, cached bool, err error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	sharded := false
	for w := range c.watches {
		if w.kind != key.Kind {
			continue
		}
		e, has, filtered := w.locate(key.NamespacedName)
		if sharded = sharded || filtered; has && filtered && (!cached || request.Newer(e.Version, newest.Version)) {
			newest, cached = e, true
		}
	}
	if !sharded {
		return Entry{}, false, fmt.Errorf("%s is not sharded: list it in Ring %s, and build its controller on the member", key.Kind, c.opts.Ring)
	}
	return newest, cached, nil
}

// OnDelete has hook called for each deletion of that kind while it is sharded, before a handler is told of it.
func (c *Cache) OnDelete(kind schema.GroupKind, hook func(name types.NamespacedName, partition int)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deleteHooks[kind] = append(c.deleteHooks[kind], hook)
}

func (c *Cache) runDeleteHooks(key inflight.Key, partition int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, hook := range c.deleteHooks[key.Kind] {
		hook(key.NamespacedName, partition)
	}
}

// shardedWatches returns the watches of the Ring's kinds, and of kinds that have left the Ring but are still filtered.
func (c *Cache) shardedWatches() []*partitionWatch {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.watches)), func(w *partitionWatch) bool {
		return !c.filterOf(w.resource).sharded && !w.filter().sharded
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
