package shard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// feed stands between an informer and the API server. The informer sees one list and one watch that
// never ends. Making it list again instead would cost its back-off, which grows to half a minute,
// and announce every kept object anew.
type feed struct {
	upstream toolscache.ListerWatcherWithContext
	kind     schema.GroupKind
	resource schema.GroupResource
	blank    func() client.Object
	store    toolscache.Store
	log      logr.Logger

	events  chan watch.Event
	splices chan splice
	flushed chan struct{} // signalled when the informer has stored a marker
	stopped chan struct{}
	// behind is set while only a new list can catch up. It is the pump's alone.
	behind bool
	paging paging

	// stale has the failures to keep up with the filter, and unlisted those to read for another.
	stale, unlisted failures
	// lastRead is the filter of the latest read for a change, which recheck repeats if that failed.
	lastRead atomic.Pointer[filter]

	mu     sync.RWMutex
	ledger ledger
}

// splice is a change of filter whose reads have been made.
type splice struct {
	next filter
	read *listing
	// unserved is set if there was nothing to read, because the resource's CRD has gone.
	unserved bool
	done     chan struct{}
}

func (f *feed) filter() filter {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.ledger.filter
}

// locate does not count an object that is still on its way to the store: a reconciler would take it
// for deleted. It is announced when it gets there.
func (f *feed) locate(name types.NamespacedName) (e entry, cached, sharded bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if e, cached = f.ledger.objects[name]; cached {
		_, cached, _ = f.store.GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
	}
	return e, cached, f.ledger.filter.sharded
}

func (f *feed) list(ctx context.Context, of filter) (*listing, error) {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, pageTimeout)
		defer cancel()
		return f.upstream.ListWithContext(ctx, opts)
	})
	if of.sharded {
		pages.PageSize = f.paging.size()
	}
	began := time.Now()
	list, _, err := pages.ListWithAlloc(withSelector(ctx, f.ledger.labels.selector(of)), metav1.ListOptions{})
	if err != nil {
		f.paging.failedAfter(time.Since(began))
		return nil, fmt.Errorf("listing %s: %w", f.resource, err)
	}
	read := &listing{of: of}
	if read.version, err = meta.NewAccessor().ResourceVersion(list); err != nil {
		return nil, err
	}
	return read, meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		read.items = append(read.items, item.(client.Object))
		return nil
	})
}

// prepare makes the reads for a change of filter, and of any partitions in gain, while the watch
// goes on. It returns nil if there is nothing to do.
func (f *feed) prepare(ctx context.Context, next filter, gain v1alpha1.PartitionSet) (*splice, error) {
	current, needed := f.filter(), next
	if current.sharded && next.sharded {
		needed.partitions = next.partitions.Difference(current.partitions).Union(gain)
	}
	s := &splice{next: next, done: make(chan struct{})}
	if current.sharded == next.sharded && needed.partitions.IsEmpty() {
		if current == next {
			return nil, nil
		}
		return s, nil
	}
	var err error
	if s.read, err = f.listForChange(ctx, needed); err == nil && needed != next && !ordered(s.read.version) {
		s.read, err = f.listForChange(ctx, next)
	}
	// The other kinds must not wait for it to come back.
	if s.unserved = apierrors.IsNotFound(err); s.unserved {
		return s, nil
	}
	return s, err
}

func (f *feed) listForChange(ctx context.Context, of filter) (*listing, error) {
	f.lastRead.Store(&of)
	began := time.Now()
	read, err := f.list(ctx, of)
	f.unlisted.record("list "+f.resource.String(), began, err)
	return read, err
}

// recheck repeats a read that failed. One of no partitions could succeed where that one would not.
func (f *feed) recheck(ctx context.Context) {
	if len(f.unlisted.current()) > 0 {
		_, _ = f.listForChange(ctx, *f.lastRead.Load()) // Only the record of its outcome is wanted.
	}
}

// commit returns once the informer's store reflects the splice.
func (f *feed) commit(ctx context.Context, s *splice) error {
	for splices := f.splices; ; {
		select {
		case splices <- *s:
			splices = nil
		case <-s.done:
			return nil
		case <-f.stopped:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("updating the cache of %s: %w", f.resource, ctx.Err())
		}
	}
}

// listerWatcher is the feed as its informer sees it.
func (f *feed) listerWatcher() toolscache.ListerWatcher {
	return toolscache.ToListWatcherWithWatchListSemantics(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			began := time.Now()
			read, err := f.list(ctx, f.filter())
			if f.stale.record("list "+f.resource.String(), began, err); err != nil {
				return nil, err
			}
			list := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: read.version}}
			f.mu.Lock()
			defer f.mu.Unlock()
			for _, obj := range f.ledger.splice(read.of, read).changed {
				list.Items = append(list.Items, obj)
			}
			return list, nil
		},
		WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
			go f.pump(ctx)
			return watch.NewProxyWatcher(f.events), nil
		},
	}, f)
}

// IsWatchListSemanticsUnSupported makes the informer begin with a list.
func (*feed) IsWatchListSemanticsUnSupported() bool { return true }

func (f *feed) pump(ctx context.Context) {
	for retry := (backoff{}); ctx.Err() == nil; {
		step, verb := f.follow, "watch "
		if f.behind {
			step, verb = f.relist, "list "
		}
		err := step(ctx)
		if err == nil || ctx.Err() != nil {
			retry = backoff{}
			continue
		}
		f.behind = f.behind || needsList(err)
		f.stale.record(verb+f.resource.String(), time.Now(), err)
		if retry.lasting() {
			f.log.Error(err, "Cannot watch; retrying", "resource", f.resource.String())
		}
		select {
		case <-retry.next():
		case s := <-f.splices:
			f.accept(ctx, s)
		case <-ctx.Done():
		}
	}
}

// follow passes on one watch's events, until it ends or the filter changes.
func (f *feed) follow(ctx context.Context) error {
	f.mu.RLock()
	selector, position := f.ledger.labels.selector(f.ledger.filter), f.ledger.position
	f.mu.RUnlock()

	upstream, err := openWatch(withSelector(ctx, selector), f.upstream.WatchWithContext, position, informerWatchLifetime)
	if err != nil {
		return err
	}
	defer upstream.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case s := <-f.splices:
			f.accept(ctx, s)
			return nil
		case <-upstream.established:
			f.stale.clear()
		case event, open := <-upstream.ResultChan():
			obj, isObject := event.Object.(client.Object)
			switch {
			case !open:
				return upstream.ended()
			case event.Type == watch.Error || !isObject:
				return apierrors.FromObject(event.Object)
			}
			f.mu.Lock()
			change, pass := f.ledger.take(event.Type, obj)
			f.mu.Unlock()
			if pass {
				f.send(ctx, change, obj)
			}
		}
	}
}

func (f *feed) relist(ctx context.Context) error {
	read, err := f.list(ctx, f.filter())
	if err == nil {
		read.latest, f.behind = true, false
		f.apply(ctx, read.of, read)
	}
	return err
}

func (f *feed) accept(ctx context.Context, s splice) {
	f.behind = f.behind || s.unserved
	f.apply(ctx, s.next, s.read)
	close(s.done)
}

func (f *feed) apply(ctx context.Context, next filter, read *listing) {
	// The last state of what is gone comes from the store, which must have caught up first.
	f.flush(ctx)
	f.mu.Lock()
	diff := f.ledger.splice(next, read)
	f.mu.Unlock()

	for _, name := range diff.lost {
		f.send(ctx, watch.Deleted, f.marker(name))
	}
	for _, name := range diff.gone {
		last := f.marker(name)
		if stored, ok, _ := f.store.Get(last); ok {
			last = stored.(client.Object).DeepCopyObject().(client.Object)
		}
		f.send(ctx, watch.Deleted, last)
	}
	for _, obj := range diff.changed {
		f.send(ctx, watch.Added, obj)
	}
	f.flush(ctx)
	if diff.shrunk && ctx.Err() == nil {
		// Nothing is on its way to the store, so this only builds its maps anew. It fails only on
		// an object that the store could not have taken.
		_ = f.store.Replace(f.store.List(), f.store.LastStoreSyncResourceVersion())
	}
}

// flush waits until the informer has stored all that was sent. It handles events in order.
func (f *feed) flush(ctx context.Context) {
	f.send(ctx, watch.Deleted, f.marker(types.NamespacedName{Name: flushName}))
	select {
	case <-f.flushed:
	case <-ctx.Done():
	}
}

func (f *feed) send(ctx context.Context, change watch.EventType, obj client.Object) {
	select {
	case f.events <- watch.Event{Type: change, Object: obj}:
	case <-ctx.Done():
	}
}

// Neither can come from an API server: no key in a store has two slashes, and no UID is spelt so.
const (
	flushName           = "signet/flush/marker"
	markerUID types.UID = "signet/marker"
)

// marker is an object whose deletion empties a place in the store, and is kept from the handlers.
func (f *feed) marker(name types.NamespacedName) client.Object {
	obj := f.blank()
	obj.SetNamespace(name.Namespace)
	obj.SetName(name.Name)
	obj.SetUID(markerUID)
	obj.SetResourceVersion(f.ledger.position) // Only the pump writes it, and this is the pump.
	return obj
}
