package partitioncache

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/request"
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
		if sharded = sharded || f.sharded; has && f.sharded && (!cached || request.Newer(e.Version, newest.Version)) {
			newest, cached, input = e, true, f.isInput(e.Partition)
		}
	}
	if !sharded {
		return Entry{}, false, fmt.Errorf("%s is not sharded: list it in Ring %s, and build its controller on the member", key.Kind, c.opts.Ring)
	}
	return newest, cached && !input, nil
}

// LabelsOf returns the labels of a cached object, which must not be changed, or nil if it is not cached.
func (c *Cache) LabelsOf(resource schema.GroupResource, name types.NamespacedName) map[string]string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if w.resource != resource {
			continue
		}
		if stored, ok, _ := w.store.GetByKey(toolscache.NamespacedNameAsObjectName(name).String()); ok {
			return stored.(client.Object).GetLabels()
		}
	}
	return nil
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
