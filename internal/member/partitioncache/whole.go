package partitioncache

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// widening is the wish to have all objects of a resource. It is never taken back, because a controller that has
// read other members' objects needs their events from then on.
type widening struct {
	done   chan struct{}
	finish func()
	// reported is whether Widen has said that it took effect.
	reported bool
}

// Widen returns once the cache has the other members' objects of a resource too, as inputs. first is true the first time
// that this makes a difference. It does nothing on an elected member, which has them all but will not keep them.
func (c *Cache) Widen(ctx context.Context, resource schema.GroupResource) (first bool, err error) {
	done, first := c.wantWhole(resource)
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
	case <-c.stopped:
		return first, errors.New("the member has stopped")
	case <-ctx.Done():
		return first, context.Cause(ctx)
	}
}

func (c *Cache) wantWhole(resource schema.GroupResource) (done <-chan struct{}, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wish := c.whole[resource]
	if wish == nil {
		partial := false
		for w := range c.watches {
			partial = partial || (w.resource == resource && (w.filter().partial() || c.filterOf(w).partial()))
		}
		if c.wanted.all && !partial {
			return nil, false
		}
		wish = &widening{done: make(chan struct{})}
		wish.finish = sync.OnceFunc(func() { close(wish.done) })
		c.whole[resource] = wish
		if !partial {
			wish.finish()
		}
		select {
		case c.widen <- struct{}{}:
		default:
		}
	}
	first = !wish.reported && c.wanted.spec.Resource(resource) != nil
	wish.reported = wish.reported || first
	return wish.done, first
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

// Share returns a test for the objects of a resource that the cache would have without Widen. It is nil if there are no others.
func (c *Cache) Share(resource schema.GroupResource) func(labels.Labels) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if w.resource != resource {
			continue
		}
		if f := c.filterOf(w); f.whole {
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

// isWidening reports whether the other members' objects may still be on their way into the stores.
func (c *Cache) isWidening(resource schema.GroupResource) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	select {
	case <-c.whole[resource].done:
		return false
	default:
		return true
	}
}
