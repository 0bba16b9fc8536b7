// Package partitioncache is a controller-runtime cache that holds only a member's partitions of the
// Ring's kinds, and changes partitions without restarting an informer.
package partitioncache

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/features"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/pages"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// Options configure a Cache. All but NewCache and CallsForElection are required.
type Options struct {
	Ring    string
	Tracker *inflight.Tracker
	Log     logr.Logger
	// Rewound is told when a cache finds that etcd has been restored.
	Rewound func(error)
	// Cache must have its Scheme, Mapper and HTTPClient set.
	Cache    cache.Options
	NewCache cache.NewCacheFunc
	// CallsForElection reports whether a Ring, or the lack of one, has the members elect one of them. The
	// guarded kinds are then the sharded ones.
	CallsForElection func(*v1alpha1.Ring) bool
}

// Observer is told of the objects of one kind while that is sharded, before any handler is.
type Observer interface {
	Deleted(name types.NamespacedName, partition int)
	// Gained has the objects that are announced at low priority, in their order.
	Gained([]types.NamespacedName)
	// HasBacklog reports whether any of those still waits for its first reconcile.
	HasBacklog() bool
}

// Cache keeps all of a member's informers on the same partitions. Call [Cache.Run] in place of Start.
type Cache struct {
	cache.Cache
	Labels  Labels
	opts    Options
	commits request.Recorder
	// widen wakes Run when whole has grown. stopped is closed when Run returns.
	widen, stopped chan struct{}
	attempt        atomic.Pointer[attempt]
	// refusals has the latest refusal of each path that has not succeeded since.
	refusals syncmap.Map[string, refusal]

	mu      sync.RWMutex
	watches map[*partitionWatch]bool
	guards  map[schema.GroupKind][]Observer
	whole   map[schema.GroupResource]*widening
	// wanted is what a new informer starts with.
	wanted contents
}

// contents is everything that decides the filters.
type contents struct {
	// spec is that of the latest Ring. It stays when the Ring goes, so that the caches do not fill up.
	spec v1alpha1.RingSpec
	// total is above each of that Ring's partitions, the pinned ones included.
	total       int
	partitions  v1alpha1.PartitionSet
	all, noRing bool
}

// New returns a Cache that holds no partitions yet.
func New(config *rest.Config, opts Options) (_ *Cache, err error) {
	// Without it, an informer drops the markers by which a watch learns that its store has caught up.
	if !features.FeatureGates().Enabled(features.InOrderInformers) {
		return nil, errors.New("client-go's feature InOrderInformers is off: unset KUBE_FEATURE_InOrderInformers")
	}
	c := &Cache{
		opts: opts, watches: map[*partitionWatch]bool{}, guards: map[schema.GroupKind][]Observer{},
		whole: map[schema.GroupResource]*widening{}, widen: make(chan struct{}, 1), stopped: make(chan struct{}),
		Labels: Labels{
			Partition: v1alpha1.PartitionLabel(opts.Ring), Drain: v1alpha1.DrainLabel(opts.Ring),
			Quarantine: v1alpha1.QuarantineLabel(opts.Ring),
		},
	}
	c.attempt.Store(&attempt{failed: make(chan struct{})})
	inner := opts.Cache
	inner.NewInformer = c.newInformer
	inner.HTTPClient = request.WrapClient(inner.HTTPClient, func(next http.RoundTripper) http.RoundTripper {
		return selectorTransport{pages.Transport(c.observeConversions(next))}
	})
	if opts.NewCache == nil {
		opts.NewCache = cache.New
	}
	c.Cache, err = opts.NewCache(config, inner)
	return c, err
}

// Unsharded makes an ordinary cache, whose watches prove their progress and notice a restore of etcd as a member's do.
func Unsharded(log logr.Logger, rewound func(error)) cache.NewCacheFunc {
	return func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		c, err := New(config, Options{Log: log, Rewound: rewound, Cache: opts})
		if err != nil {
			return nil, err
		}
		return c.Cache, nil
	}
}

// newInformer puts a partitionWatch under the informer of every kind, because any kind can be added to the Ring later.
func (c *Cache) newInformer(
	upstream toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	// Neither look-up fails here, because controller-runtime has just made both itself.
	kind, _ := apiutil.GVKForObject(example, c.opts.Cache.Scheme)
	var resource schema.GroupResource
	if mapping, err := c.opts.Cache.Mapper.RESTMapping(kind.GroupKind(), kind.Version); err == nil {
		resource = mapping.Resource.GroupResource()
	}
	goType := reflect.TypeOf(example).Elem()
	w := &partitionWatch{
		source: source{upstream: toolscache.ToListerWatcherWithContext(upstream), resource: resource, labels: c.Labels},
		kind:   kind.GroupKind(), tracker: c.opts.Tracker, rewound: c.opts.Rewound,
		guards: func() []Observer { return c.guardsOf(kind.GroupKind()) },
		newObject: func() client.Object {
			obj := reflect.New(goType).Interface().(client.Object)
			obj.GetObjectKind().SetGroupVersionKind(kind)
			return obj
		},
		events: make(chan watch.Event), flushed: make(chan struct{}, 1), stopped: make(chan struct{}),
		merger: newMerger(c.Labels),
	}
	w.watcher = request.NewWatcher(w.feed(c.opts))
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
	s := c.wanted
	switch listed := s.spec.Resource(w.resource); {
	case listed == nil && (len(c.guards[w.kind]) == 0 || (!s.noRing && !s.all)):
		return filter{}
	case s.all:
		return filter{sharded: true, all: true}
	default:
		// The server's own members read only their own families.
		unowned := listed != nil && listed.SharesUnstamped() && s.spec.Members.Type == v1alpha1.MembersLeases
		f := filter{sharded: true, partitions: s.partitions, unowned: unowned, whole: c.whole[w.resource] != nil}
		if f.unowned || f.whole {
			f.total = s.total
		}
		return f
	}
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

// Failures returns the failing watches of the sharded kinds, and the failing lists that keep partitions pending.
func (c *Cache) Failures() []request.Failure {
	all := c.commits.Failures()
	for _, w := range c.shardedWatches() {
		all = append(all, w.watcher.Failures()...)
	}
	for _, w := range c.allWatches() {
		all = append(all, w.changeLists.Failures()...)
	}
	return all
}

// Recheck repeats the lists that failed, unless partitions are pending: Run is then retrying them itself.
func (c *Cache) Recheck(ctx context.Context) {
	if c.opts.Tracker.Snapshot().Pending.Partitions.IsEmpty() {
		for _, w := range c.allWatches() {
			w.changeLists.Recheck(ctx)
		}
	}
}

func (c *Cache) allWatches() []*partitionWatch {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.watches))
}
