package shard

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
)

const (
	// missingPatience leaves a reconcile the time to make the child that it has missed.
	missingPatience = 2 * time.Second
	// missingPrune is how often the misses of readers that have gone are dropped.
	missingPrune = time.Minute
)

// miss is a dependent that a reconcile has asked for in vain.
type miss struct {
	kind schema.GroupVersionKind
	name types.NamespacedName
}

// missing follows the dependents that stay missing: a child that is optional, or an input that another member has yet
// to make. A census of their kind says without a request that they are still missing. If one comes to be in another
// member's share, the kind is cached whole, and so its reader gets the event that it would get unsharded.
type missing struct {
	member *Member
	// fresh has the time of each miss that no census is known to cover.
	fresh    syncmap.Map[miss, time.Time]
	censuses syncmap.Map[censusKey, *partitioncache.Census]
	// foreign has the kinds that must be cached whole.
	foreign syncmap.Map[schema.GroupVersionKind, bool]

	mu      sync.Mutex
	readers map[miss]map[inflight.Key]bool
}

// censusKey has a namespace only if the program's cache is limited to some.
type censusKey struct {
	kind      schema.GroupVersionKind
	namespace string
}

func (w *missing) add(missed miss, reader inflight.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.readers[missed] == nil {
		w.readers[missed] = map[inflight.Key]bool{}
	}
	if !w.readers[missed][reader] {
		w.readers[missed][reader] = true
		w.fresh.Set(missed, time.Now())
	}
}

func (w *missing) censusOf(missed miss) *partitioncache.Census {
	all := w.censuses.Get(censusKey{kind: missed.kind})
	if all != nil {
		return all
	}
	return w.censuses.Get(censusKey{missed.kind, missed.name.Namespace})
}

// isCertain reports whether a census shows that no member has the object.
func (w *missing) isCertain(missed miss) bool {
	census := w.censusOf(missed)
	if census == nil {
		return false
	}
	_, exists, known := census.Find(missed.name)
	return known && !exists
}

// isAwaited reports whether an object is still missing for a reader that is still the member's. It forgets the others.
func (w *missing) isAwaited(missed miss) bool {
	resource := w.member.resourceOfKind(missed.kind)
	w.mu.Lock()
	defer w.mu.Unlock()
	readers, cache := w.readers[missed], w.member.cache
	if readers == nil {
		return false
	}
	maps.DeleteFunc(readers, func(reader inflight.Key, _ bool) bool {
		_, cached, _ := cache.Locate(reader)
		return !cached
	})
	if len(readers) == 0 || cache.Stored(resource, missed.name) != nil {
		delete(w.readers, missed)
	}
	return w.readers[missed] != nil
}

func (w *missing) see(missed miss, partition int) {
	if partition >= 0 && !w.member.membership.Tracker.Snapshot().InUse.Has(partition) && w.isAwaited(missed) {
		w.foreign.Set(missed.kind, true)
	}
}

func (w *missing) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for pruned := time.Now(); sleep.For(ctx, missingPatience/4); {
		for missed := range w.fresh.Select(func(since time.Time) bool { return time.Since(since) > missingPatience }) {
			if !w.isAwaited(missed) || w.cover(ctx, missed, &running) {
				w.fresh.Delete(missed)
			}
		}
		for kind := range w.foreign.Select(nil) {
			const why = "another member has an object that a reconcile missed"
			if w.member.cacheWhole(ctx, w.member.resourceOfKind(kind), partitioncache.ForGood, why) == nil {
				w.foreign.Delete(kind)
			}
		}
		if time.Since(pruned) > missingPrune {
			w.prune()
			pruned = time.Now()
		}
	}
}

func (w *missing) prune() {
	w.mu.Lock()
	all := maps.Clone(w.readers)
	w.mu.Unlock()
	for missed := range all {
		w.isAwaited(missed)
	}
}

// cover reports whether a census has looked for the object. It starts one if there is none.
func (w *missing) cover(ctx context.Context, missed miss, running *sync.WaitGroup) bool {
	census := w.censusOf(missed)
	if census == nil {
		if err := w.startCensus(ctx, missed, running); err != nil {
			w.member.log.Error(err, "Cannot watch for new names; retrying", "kind", missed.kind.String())
		}
		return false
	}
	partition, exists, known := census.Find(missed.name)
	if exists {
		w.see(missed, partition)
	}
	return known
}

func (w *missing) startCensus(ctx context.Context, missed miss, running *sync.WaitGroup) error {
	m := w.member
	mapping, err := m.GetRESTMapper().RESTMapping(missed.kind.GroupKind(), missed.kind.Version)
	if err != nil {
		return err
	}
	objects, err := metadata.NewForConfigAndClient(m.Manager.GetConfig(), m.Manager.GetHTTPClient())
	if err != nil {
		return err
	}
	key := censusKey{kind: missed.kind}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace && m.scope.namespaces(mapping)[0] != "" {
		key.namespace = missed.name.Namespace
	}
	seen := func(name types.NamespacedName, partition int) { w.see(miss{missed.kind, name}, partition) }
	census := m.cache.NewCensus(objects.Resource(mapping.Resource).Namespace(key.namespace),
		mapping.Resource.GroupResource().String(), seen)
	w.censuses.Set(key, census)
	m.membership.AddFailureSource(ctx, census)
	running.Go(func() { census.Run(ctx) })
	return nil
}
