package shard

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/tenure"
)

// feedSet keeps all of a member's informers on the same partitions.
type feedSet struct {
	member *Member
	labels ringLabels

	mu    sync.RWMutex
	feeds map[*feed]bool
	// resources and partitions are what a new informer starts with.
	resources  []v1alpha1.Resource
	partitions v1alpha1.PartitionSet

	uncommitted failures
}

func newFeedSet(m *Member) *feedSet {
	return &feedSet{
		member: m, feeds: map[*feed]bool{},
		labels: ringLabels{partition: v1alpha1.PartitionLabel(m.opts.Ring), drain: v1alpha1.DrainLabel(m.opts.Ring)},
	}
}

// newInformer is a cache.Options.NewInformer. Every kind gets a feed, because the Ring can be edited.
func (s *feedSet) newInformer(upstream toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	m := s.member
	// The cache has just made both look-ups itself.
	kind, _ := apiutil.GVKForObject(example, m.GetScheme())
	var resource schema.GroupResource
	if mapping, err := m.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err == nil {
		resource = mapping.Resource.GroupResource()
	}
	goType := reflect.TypeOf(example).Elem()
	f := &feed{
		upstream: toolscache.ToListerWatcherWithContext(upstream), kind: kind.GroupKind(), resource: resource, log: m.log,
		blank: func() client.Object {
			obj := reflect.New(goType).Interface().(client.Object)
			obj.GetObjectKind().SetGroupVersionKind(kind)
			return obj
		},
		events: make(chan watch.Event), splices: make(chan splice), flushed: make(chan struct{}, 1), stopped: make(chan struct{}),
		ledger: ledger{labels: s.labels, objects: map[types.NamespacedName]entry{}},
	}
	newInformer := m.opts.Cache.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	inner := newInformer(f.listerWatcher(), example, resync, indexers)
	f.store = inner.GetStore()
	return &informer{SharedIndexInformer: inner, feed: f, feeds: s}
}

// begin says which kinds are sharded, before any informer runs.
func (s *feedSet) begin(ring *v1alpha1.Ring) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resources = ring.Spec.Resources
}

func (s *feedSet) register(f *feed) (unregister func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.ledger.filter, s.feeds[f] = s.filterOf(f.resource), true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.feeds, f)
		close(f.stopped)
	}
}

func (s *feedSet) filterOf(resource schema.GroupResource) filter {
	if !slices.ContainsFunc(s.resources, func(r v1alpha1.Resource) bool { return r.GroupResource() == resource }) {
		return filter{}
	}
	return filter{sharded: true, partitions: s.partitions}
}

// shards reports whether the cache holds only part of a kind.
func (s *feedSet) shards(kind schema.GroupKind) bool {
	_, _, err := s.locate(objectKey{kind: kind})
	return err == nil
}

// locate returns the newest that any informer knows of an object of a sharded kind.
func (s *feedSet) locate(key objectKey) (newest entry, cached bool, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sharded := false
	for f := range s.feeds {
		if f.kind != key.kind {
			continue
		}
		e, has, filtered := f.locate(key.NamespacedName)
		if sharded = sharded || filtered; has && filtered && (!cached || newer(e.version, newest.version)) {
			newest, cached = e, true
		}
	}
	if !sharded {
		return entry{}, false, fmt.Errorf("%s is not sharded: list it in Ring %s, and build its controller on the member", key.kind, s.member.opts.Ring)
	}
	return newest, cached, nil
}

// ofRing returns the feeds of the Ring's kinds, and of those that have yet to stop being sharded.
func (s *feedSet) ofRing() []*feed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.feeds)), func(f *feed) bool {
		return !s.filterOf(f.resource).sharded && !f.filter().sharded
	})
}

func (s *feedSet) failures() []tenure.Failure {
	all := s.uncommitted.current()
	for _, f := range s.ofRing() {
		all = slices.Concat(all, f.stale.current(), f.unlisted.current())
	}
	return all
}

// followTable keeps the caches on the partitions that the member holds, and lets work start on a
// gained one when they all have it.
func (m *Member) followTable(ctx context.Context) {
	for {
		now := m.gatherGrants()
		if err := m.feeds.change(ctx, now); err != nil {
			if ctx.Err() == nil {
				m.log.Error(err, "Cannot take up partitions until every cache has them; retrying")
			}
			if !pause(ctx, wait.Jitter(time.Second/2, 1)) {
				return
			}
			continue
		}
		if !now.pending.Partitions.IsEmpty() {
			m.gate.activate(now.term, now.pending)
			m.log.Info("Took up partitions", "member", now.leaseName, "gained", now.pending.Partitions.Len(), "holding", now.granted.Len())
		}
		select {
		case <-now.changed:
		case <-ctx.Done():
			return
		}
	}
}

// gatherGrants waits a moment if more grants may follow. Members answer a table at nearly the same
// time, and every list costs the API server a pass over the whole resource.
func (m *Member) gatherGrants() snapshot {
	const moment = 50 * time.Millisecond
	for timeout := time.After(moment); ; {
		now := m.gate.snapshot()
		if now.pending.Partitions.IsEmpty() || !now.unsettled {
			return now
		}
		select {
		case <-now.changed:
		case <-timeout:
			return now
		}
	}
}

// change reads for every informer before it changes any, so that no controller is told of objects
// that it would have to wait for.
func (s *feedSet) change(ctx context.Context, now snapshot) error {
	s.mu.Lock()
	if s.partitions = now.inUse; now.ring != nil {
		s.resources = now.ring.Spec.Resources
	}
	feeds := slices.Collect(maps.Keys(s.feeds))
	filters := make([]filter, len(feeds))
	for i, f := range feeds {
		filters[i] = s.filterOf(f.resource)
	}
	s.mu.Unlock()

	splices := make([]*splice, len(feeds))
	var reads, commits errgroup.Group
	for i, f := range feeds {
		reads.Go(func() (err error) {
			splices[i], err = f.prepare(ctx, filters[i], now.pending.Partitions)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	// An informer that cannot make its first list takes no splice, and that should be heard of.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	began := time.Now()
	for i, f := range feeds {
		if splices[i] != nil {
			commits.Go(func() error { return f.commit(ctx, splices[i]) })
		}
	}
	err := commits.Wait()
	s.uncommitted.record("update its caches", began, err)
	return err
}
