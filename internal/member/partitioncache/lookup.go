package partitioncache

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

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
		sharded = sharded || f.sharded
		if has && f.sharded && (!cached || request.Newer(e.Version, newest.Version)) {
			newest, cached, input = e, true, f.isInput(e.Partition)
		}
	}
	if !sharded {
		return Entry{}, false, fmt.Errorf("%s is not sharded: list it in Ring %s, and build its controller on the member",
			key.Kind, c.opts.Ring)
	}
	return newest, cached && !input, nil
}

// LabelsOf returns the labels of a cached object, which must not be changed, or nil if it is not cached.
func (c *Cache) LabelsOf(resource schema.GroupResource, name types.NamespacedName) map[string]string {
	if stored := c.Stored(resource, name); stored != nil {
		return stored.GetLabels()
	}
	return nil
}

// Stored returns a cached object, which must not be changed, or nil. It has only metadata if no informer has more.
func (c *Cache) Stored(resource schema.GroupResource, name types.NamespacedName) (found client.Object) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if w.resource != resource {
			continue
		}
		if stored, ok, _ := w.store.GetByKey(toolscache.NamespacedNameAsObjectName(name).String()); ok {
			found = stored.(client.Object)
			if _, onlyMetadata := stored.(*metav1.PartialObjectMetadata); !onlyMetadata {
				break
			}
		}
	}
	return found
}

// Namespaces returns those in which a cached object has a partition.
func (c *Cache) Namespaces() sets.Set[string] {
	namespaces := sets.New[string]()
	for _, w := range c.shardedWatches() {
		for name, e := range w.entries {
			if e.Partition >= 0 {
				namespaces.Insert(name.Namespace)
			}
		}
	}
	return namespaces
}

// GuardedResources returns the resources that are watched and have a guarded controller, in the order of their names.
func (c *Cache) GuardedResources() (resources []schema.GroupResource) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if len(c.guards[w.kind]) > 0 {
			resources = append(resources, w.resource)
		}
	}
	slices.SortFunc(resources, func(a, b schema.GroupResource) int { return cmp.Compare(a.String(), b.String()) })
	return resources
}

// Announce tells the controllers of a gained object again, this time at normal priority.
func (c *Cache) Announce(ctx context.Context, key inflight.Key) {
	for _, w := range c.watchesOf(key.Kind) {
		w.announce(ctx, announceName, key.NamespacedName)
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

// Count returns the number of objects in each partition. A kind that has several informers counts once.
func (c *Cache) Count() (counts [v1alpha1.MaxPartitions]int64) {
	counted := map[schema.GroupKind]bool{}
	for _, w := range c.shardedWatches() {
		if counted[w.kind] {
			continue
		}
		counted[w.kind] = true
		for partition, count := range w.counts() {
			if partition >= 0 {
				counts[partition] += int64(count)
			}
		}
	}
	return counts
}

// Sample returns up to n objects of the guarded kinds in a partition, in no order.
func (c *Cache) Sample(partition, n int) (keys []inflight.Key) {
	for _, w := range c.shardedWatches() {
		if len(w.guards()) == 0 {
			continue
		}
		enough := len(keys) + min(n, w.counts()[partition])
		for name, e := range w.entries {
			if len(keys) == enough {
				break
			}
			if e.Partition == partition {
				keys = append(keys, inflight.Key{Kind: w.kind, NamespacedName: name})
			}
		}
	}
	rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys[:min(n, len(keys))]
}
