package partitioncache

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/request"
	"github.com/signet-k8s/signet/internal/sleep"
)

// Run runs the informers until ctx ends, and keeps them on the partitions that the member holds. It
// activates a gained partition once they all have it. ring says which kinds are sharded at the start.
func (c *Cache) Run(ctx context.Context, ring *v1alpha1.Ring) error {
	c.mu.Lock()
	c.resources = ring.Spec.Resources
	c.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Start(ctx) })
	for ctx.Err() == nil {
		state := c.awaitGrants(ctx)
		if err := c.changeFilters(ctx, state); err != nil {
			if ctx.Err() == nil {
				c.opts.Log.Error(err, "Cannot take up partitions until every cache has them; retrying")
			}
			sleep.For(ctx, wait.Jitter(time.Second/2, 1))
			continue
		}
		if gained := state.Pending.Partitions; !gained.IsEmpty() {
			c.opts.Tracker.Activate(state)
			c.opts.Log.Info("Took up partitions", "member", state.LeaseName, "gained", gained.Len(), "holding", state.Granted.Len())
		}
		select {
		case <-state.Changed:
		case <-ctx.Done():
		}
	}
	return group.Wait()
}

// awaitGrants waits a moment if more grants may follow. Members answer a table at nearly the same
// time, and every list costs the API server a pass over the whole resource.
func (c *Cache) awaitGrants(ctx context.Context) inflight.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	state, _ := c.opts.Tracker.Await(ctx, func(s inflight.Snapshot) bool { return s.Pending.Partitions.IsEmpty() || !s.AnyReleasing })
	return state
}

// changeFilters lists for every informer before it changes any, so that no controller is told of an
// object while another informer's list is still outstanding.
func (c *Cache) changeFilters(ctx context.Context, state inflight.Snapshot) error {
	c.mu.Lock()
	if c.partitions = state.InUse; state.Ring != nil {
		c.resources = state.Ring.Spec.Resources
	}
	var changes []*filterChange
	for w := range c.watches {
		changes = append(changes, &filterChange{watch: w, next: c.filterOf(w.resource)})
	}
	c.mu.Unlock()

	var lists, commits errgroup.Group
	for _, change := range changes {
		lists.Go(func() error { return change.prepare(ctx, state.Pending.Partitions) })
	}
	if err := lists.Wait(); err != nil {
		return err
	}
	// An informer that cannot make its first list never takes a change. The timeout gets that reported.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	began := time.Now()
	for _, change := range changes {
		if !change.unchanged {
			commits.Go(func() error { return change.commit(ctx) })
		}
	}
	err := commits.Wait()
	c.commits.Record("update its caches", began, err)
	return err
}

// filterChange moves one partitionWatch to another filter.
type filterChange struct {
	watch *partitionWatch
	next  filter
	read  *listing
	// unchanged is set if there is nothing to commit, and unserved if the resource's CRD has gone.
	unchanged, unserved bool
}

// prepare lists the partitions that are new to the filter or pending, while the watch goes on.
func (c *filterChange) prepare(ctx context.Context, pending v1alpha1.PartitionSet) (err error) {
	current, needed := c.watch.filter(), c.next
	if current.sharded && c.next.sharded {
		needed.partitions = c.next.partitions.Difference(current.partitions).Union(pending)
	}
	if current.sharded == c.next.sharded && needed.partitions.IsEmpty() {
		c.unchanged = current == c.next
		return nil
	}
	// A list of some partitions can be merged only by comparing resourceVersions.
	if c.read, err = c.watch.listForChange(ctx, needed); err == nil && needed != c.next && !request.Ordered(c.read.version) {
		c.read, err = c.watch.listForChange(ctx, c.next)
	}
	// The other kinds must not wait for a resource that is no longer served.
	if c.unserved = apierrors.IsNotFound(err); c.unserved {
		return nil
	}
	return err
}

func (w *partitionWatch) listForChange(ctx context.Context, of filter) (*listing, error) {
	return request.Read(ctx, &w.changeLists, "list "+w.resource.String(), func(ctx context.Context) (*listing, error) { return w.list(ctx, of) })
}

// commit has the watch's goroutine apply the change, and returns once the informer's store reflects it.
func (c *filterChange) commit(ctx context.Context) error {
	w, done := c.watch, make(chan struct{})
	apply := func(ctx context.Context) {
		w.needsList = w.needsList || c.unserved
		w.apply(ctx, c.next, c.read)
		close(done)
	}
	for interrupts := w.watcher.Interrupts; ; {
		select {
		case interrupts <- apply:
			interrupts = nil
		case <-done:
			return nil
		case <-w.stopped:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("updating the cache of %s: %w", w.resource, ctx.Err())
		}
	}
}
