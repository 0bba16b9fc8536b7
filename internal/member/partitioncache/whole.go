package partitioncache

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Need is for how long a program needs all objects of a resource.
type Need int

const (
	// UntilBackfilled lasts while objects may lack their stamps, and so be missing from the share.
	UntilBackfilled Need = iota
	// ForGood is the need of a controller that has read other members' objects, and needs their events from then on.
	ForGood
)

// widening is the wish to have all objects of a resource.
type widening struct {
	need   Need
	done   chan struct{}
	finish func()
}

// attempt is one change of filters. failed is closed once err is set.
type attempt struct {
	failed chan struct{}
	err    error
}

// Widen returns once the cache has the other members' objects of a resource too, as inputs, or when a list fails.
// first is true for the call that made the wish. Widen does nothing for a kind that is not divided, because all guarded
// objects are reconciled again when it comes to be.
func (c *Cache) Widen(ctx context.Context, resource schema.GroupResource, need Need) (first bool, err error) {
	current := c.attempt.Load()
	done, first := c.wantWhole(resource, need)
	if done == nil {
		return false, nil
	}
	select {
	case <-done:
		return first, nil
	default:
	}
	select {
	case <-done:
		return first, nil
	case <-current.failed:
		return first, current.err
	case <-c.stopped:
		return first, ErrStopped
	case <-ctx.Done():
		return first, context.Cause(ctx)
	}
}

// ErrStopped is why Widen fails once Run has returned.
var ErrStopped = errors.New("the member has stopped")

func (c *Cache) wantWhole(resource schema.GroupResource, need Need) (done <-chan struct{}, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if wish := c.whole[resource]; wish != nil {
		wish.need = max(wish.need, need)
		return wish.done, false
	}
	partial := false
	for w := range c.watches {
		partial = partial || (w.resource == resource && (w.filter().partial() || c.filterOf(w).partial()))
	}
	if !partial && (c.wanted.all || c.wanted.spec.Resource(resource) == nil) {
		return nil, false
	}
	wish := &widening{need: need, done: make(chan struct{})}
	wish.finish = sync.OnceFunc(func() { close(wish.done) })
	c.whole[resource] = wish
	if !partial {
		wish.finish() // The kind has no informer yet, and will start whole.
	}
	select {
	case c.widen <- struct{}{}:
	default:
	}
	return wish.done, true
}

// endWidenings drops the wishes that a Ring has outlived. The caller holds c.mu.
func (c *Cache) endWidenings(ring *v1alpha1.Ring) {
	if !meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionBackfilled) {
		return
	}
	for resource, wish := range c.whole {
		if wish.need == UntilBackfilled {
			delete(c.whole, resource)
			wish.finish()
		}
	}
}

// failAttempt ends the waits for the current change of filters.
func (c *Cache) failAttempt(err error) {
	failed := c.attempt.Swap(&attempt{failed: make(chan struct{})})
	failed.err = err
	close(failed.failed)
}

// pendingWidenings returns what to call once a change of filters that begins later has ended.
func (c *Cache) pendingWidenings() (finish []func()) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, wish := range c.whole {
		finish = append(finish, wish.finish)
	}
	return finish
}

// Share returns a test for the objects of a resource that the cache would have without Widen. It is nil if there are no
// others.
func (c *Cache) Share(resource schema.GroupResource) func(labels.Labels) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if w.resource != resource {
			continue
		}
		if f := c.filterOf(w); f.whole || w.filter().whole {
			return func(values labels.Labels) bool {
				partition, ok := v1alpha1.ParsePartition(values.Get(c.Labels.Partition))
				if !ok {
					partition = -1
				}
				return f.inShare(partition)
			}
		}
	}
	return nil
}

// IsPartial reports whether a store of a resource may lack objects, because they are other members' or are still on
// their way.
func (c *Cache) IsPartial(resource schema.GroupResource) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if f := w.filter(); w.resource == resource && (f.partial() || (f.whole && !c.whole[resource].isDone())) {
			return true
		}
	}
	return false
}

func (w *widening) isDone() bool {
	if w == nil {
		return false
	}
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}
