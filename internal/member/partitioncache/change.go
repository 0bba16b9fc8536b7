package partitioncache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// Run runs the informers until ctx ends, and keeps them on the partitions that the member holds. It
// activates a gained partition once they all have it. ring, if any, says which kinds are sharded at the start.
func (c *Cache) Run(ctx context.Context, ring *v1alpha1.Ring) error {
	defer close(c.stopped)
	c.setWanted(inflight.Snapshot{Ring: ring})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Start(ctx) })
	for ctx.Err() == nil {
		state, widening := c.awaitGrants(ctx), c.pendingWidenings()
		if err := c.changeFilters(ctx, state); err != nil {
			if ctx.Err() == nil {
				c.opts.Log.Error(err, "Cannot take up partitions until every cache has them; retrying")
			}
			c.failAttempt(err)
			c.awaitRecovery(ctx, state)
			continue
		}
		for _, done := range widening {
			done()
		}
		if gained := state.Pending.Partitions; !gained.IsEmpty() {
			c.opts.Tracker.Activate(state)
			if !state.Elected {
				c.opts.Log.Info("Took up partitions", "member", state.LeaseName, "gained", gained.Len(), "holding",
					state.Granted.Len())
			}
		}
		select {
		case <-state.Changed:
		case <-c.widen:
		case <-ctx.Done():
		}
	}
	return group.Wait()
}

// awaitRecovery repeats only the lists that failed, more and more rarely, until they work or the table changes. Another
// attempt at the whole change would list every other kind again too.
func (c *Cache) awaitRecovery(ctx context.Context, state inflight.Snapshot) {
	const longestPause = 8 * time.Second
	fails := func(w *partitionWatch) bool {
		w.changeLists.Recheck(ctx)
		return len(w.changeLists.Failures()) > 0
	}
	differs := func(s inflight.Snapshot) bool {
		return s.InUse != state.InUse || (s.Ring == nil) != (state.Ring == nil) ||
			(s.Ring != nil && s.Ring.Generation != state.Ring.Generation)
	}
	for pause := time.Second / 2; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		waiting, cancel := context.WithTimeout(ctx, wait.Jitter(pause, 0.5))
		_, changed := c.opts.Tracker.Await(waiting, differs)
		cancel()
		if changed || !slices.ContainsFunc(c.allWatches(), fails) {
			return
		}
		c.failAttempt(errStillFailing)
	}
}

var errStillFailing = errors.New("a list keeps failing, so see the member's log")

// awaitGrants waits a moment if more grants may follow. Members answer a table at nearly the same
// time, and every list costs the API server a pass over the whole resource.
func (c *Cache) awaitGrants(ctx context.Context) inflight.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	state, _ := c.opts.Tracker.Await(ctx, func(s inflight.Snapshot) bool {
		return s.Pending.Partitions.IsEmpty() || s.Releasers == 0
	})
	return state
}

// setWanted records what the caches must hold, and returns each informer's way there.
func (c *Cache) setWanted(state inflight.Snapshot) (changes []*filterChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted.partitions, c.wanted.all = state.InUse, state.AllInUse
	c.wanted.noRing = c.opts.CallsForElection != nil && c.opts.CallsForElection(state.Ring)
	if state.Ring != nil && !c.wanted.noRing {
		c.wanted.spec, c.wanted.total = state.Ring.Spec, int(state.Ring.Spec.Partitions)
		c.endWidenings(state.Ring)
		for _, pin := range state.Ring.Status.PinnedKeys {
			c.wanted.total = max(c.wanted.total, int(pin.Partition)+1)
		}
	}
	for w := range c.watches {
		guards := c.guards[w.kind]
		changes = append(changes, &filterChange{
			watch: w, state: &state, next: c.filterOf(w), guarded: len(guards) > 0,
			backlog: slices.ContainsFunc(guards, Observer.HasBacklog),
		})
	}
	return changes
}

// changeFilters lists for every informer before it changes any, so that no controller is told of an
// object while another informer's list is still outstanding.
func (c *Cache) changeFilters(ctx context.Context, state inflight.Snapshot) error {
	changes := c.setWanted(state)
	var lists, commits errgroup.Group
	for _, change := range changes {
		lists.Go(func() error { return change.prepare(ctx) })
	}
	if err := lists.Wait(); err != nil {
		return err
	}
	orderGains(changes, state)
	// An informer that cannot make its first list never takes a change. The timeout gets that reported.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	began := time.Now()
	// The guarded kinds go first, so that their order decides the queue's, and not their dependents'.
	var err error
	for _, guarded := range []bool{true, false} {
		for _, change := range changes {
			if !change.unchanged && change.guarded == guarded {
				commits.Go(func() error { return change.commit(ctx) })
			}
		}
		err = commits.Wait()
	}
	c.commits.Record("update its caches", began, err)
	if slices.ContainsFunc(changes, func(change *filterChange) bool { return change.narrows }) {
		c.reconcileAgain(ctx, state)
	}
	return err
}

// reconcileAgain announces each guarded object that the member already had. Its last reconcile may have read objects
// that have now left the cache, and only another read shows that they are needed.
func (c *Cache) reconcileAgain(ctx context.Context, state inflight.Snapshot) {
	for _, w := range c.shardedWatches() {
		if len(w.guards()) == 0 {
			continue
		}
		var names []types.NamespacedName
		for name, e := range w.entries {
			if state.InUse.Has(e.Partition) && !state.IsPending(e.Partition) {
				names = append(names, name)
			}
		}
		for _, name := range names {
			w.announce(ctx, announceName, name)
		}
	}
}

// filterChange moves one partitionWatch to another filter.
type filterChange struct {
	watch *partitionWatch
	state *inflight.Snapshot
	next  filter
	read  *listing
	// guarded is set if the kind has a guard, and backlog if that has not worked through an earlier gain.
	guarded, backlog bool
	// unchanged is set if there is nothing to commit, and unserved if the resource's CRD has gone.
	unchanged, unserved bool
	// narrows is set if a store that had all objects is left with the share.
	narrows bool
}

// prepare lists the partitions that are new to the filter or pending, while the watch goes on.
func (c *filterChange) prepare(ctx context.Context) (err error) {
	state := c.state
	current, needed, pending := c.watch.filter(), c.next, state.Pending.Partitions
	mustList := current != c.next
	c.narrows = !current.partial() && c.next.partial()
	if current.divided() && c.next.divided() && current.whole == c.next.whole {
		needed.partitions = c.next.partitions.Difference(current.partitions).Union(pending)
		needed.unowned = c.next.unowned && !current.whole && (!current.unowned || c.next.total != current.total)
		needed.whole = false
		mustList = needed.unowned || !needed.partitions.IsEmpty()
	}
	// A new holder must see its predecessor's writes of objects in no partition of its own too, or it would make them
	// again.
	hasOthers := !c.next.partial() || c.next.unowned
	listsOthers := mustList && needed.unowned == c.next.unowned && needed.whole == c.next.whole
	if !pending.IsEmpty() && hasOthers && !listsOthers && c.watch.hasListed() && (c.next.all || !c.watch.catchUp(ctx)) {
		needed.unowned, needed.whole, mustList = c.next.unowned, c.next.whole, true
	}
	if !mustList {
		c.unchanged = current == c.next
		return nil
	}
	// A list of some partitions can be merged only by comparing resourceVersions.
	c.read, err = c.watch.listForChange(ctx, needed)
	if err == nil && needed != c.next && !request.Ordered(c.read.version) {
		c.read, err = c.watch.listForChange(ctx, c.next)
	}
	// The other kinds must not wait for a resource that is no longer served.
	c.unserved = apierrors.IsNotFound(err)
	if c.unserved {
		if !c.next.sharded {
			c.watch.changeLists.Clear() // An unsharded program goes on without such a kind too.
		}
		return nil
	}
	return err
}

func (w *partitionWatch) listForChange(ctx context.Context, of filter) (*listing, error) {
	return request.Read(ctx, &w.changeLists, "list "+w.resource.String(),
		func(ctx context.Context) (*listing, error) { return w.list(ctx, of) })
}

// regained returns the objects that were taken away and have come back before they left the cache. They
// need a reconcile as any gained object does, because their background work was ended.
func (c *filterChange) regained() (names []types.NamespacedName) {
	if !c.guarded || c.read == nil {
		return nil
	}
	for _, obj := range c.read.items {
		name := client.ObjectKeyFromObject(obj)
		if known, ok := c.watch.merger.objects[name]; ok && c.state.IsPending(known.Partition) &&
			!c.watch.merger.filter.isInput(known.Partition) {
			names = append(names, name)
		}
	}
	return names
}

// commit has the watch's goroutine apply the change, and returns once the informer's store reflects it.
func (c *filterChange) commit(ctx context.Context) error {
	w, done := c.watch, make(chan struct{})
	apply := func(ctx context.Context) {
		if c.unserved {
			w.watcher.ListAgain()
		}
		regained := c.regained()
		w.apply(ctx, c.next, c.read)
		w.watcher.ResumeFrom(w.merger.version)
		for _, name := range regained {
			w.announce(ctx, announceName, name)
		}
		close(done)
	}
	for interrupts := w.watcher.Interrupts(); ; {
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
