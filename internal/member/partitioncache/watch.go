package partitioncache

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// No real object can be taken for a marker: no key in a store has two slashes, and no UID has a slash.
const (
	flushName = "signet/flush/marker"
	// A marker of this name has the controllers told again of the object that its GenerateName names.
	announceName = "signet/announce/marker"
	// This one does the same, at low priority if the object has been gained.
	gainName            = "signet/gain/marker"
	markerUID types.UID = "signet/marker"
)

// partitionWatch stands between an informer and the API server. The informer sees one list and one
// watch that never ends. Making it list again for each change of partitions would cost its back-off,
// which grows to half a minute, and would announce every kept object anew.
type partitionWatch struct {
	source
	kind      schema.GroupKind
	newObject func() client.Object
	store     toolscache.Store
	tracker   *inflight.Tracker
	guards    func() []Observer
	rewound   func(error)

	events  chan watch.Event
	flushed chan struct{} // signalled when the informer has handled a flush marker
	stopped chan struct{}
	// watcher has the failures under the current filter, and changeLists has those of lists for a new one.
	watcher     *request.Watcher
	changeLists request.Recorder

	// Once the watcher runs, only its goroutine changes merger, so that goroutine reads it without the lock.
	mu     sync.RWMutex
	merger merger
}

func (w *partitionWatch) filter() filter {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.merger.filter
}

// locate counts an object as cached only once it is in the store, where a reconciler would otherwise
// miss it and take it for deleted. The informer announces it when it gets there.
func (w *partitionWatch) locate(name types.NamespacedName) (e Entry, cached bool, _ filter) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	e, cached = w.merger.objects[name]
	if cached {
		_, cached, _ = w.store.GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
	}
	return e, cached, w.merger.filter
}

// entries yields the objects under the lock, from a random start.
func (w *partitionWatch) entries(yield func(types.NamespacedName, Entry) bool) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	maps.All(w.merger.objects)(yield)
}

// counts returns the number of objects in each partition.
func (w *partitionWatch) counts() map[int]int {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return maps.Clone(w.merger.counts)
}

func (w *partitionWatch) hasListed() bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.merger.version != ""
}

func (w *partitionWatch) isGained(name types.NamespacedName) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.merger.objects[name].gained
}

// announce goes through the informer, because a handler must not be called from two goroutines.
func (w *partitionWatch) announce(ctx context.Context, markerName string, name types.NamespacedName) {
	if _, cached, _ := w.locate(name); !cached {
		return
	}
	w.mu.RLock()
	marker := w.marker(types.NamespacedName{Namespace: name.Namespace, Name: markerName})
	w.mu.RUnlock()
	marker.SetGenerateName(name.Name)
	w.send(ctx, watch.Deleted, marker)
}

// listerWatcher returns the informer's view of w.
func (w *partitionWatch) listerWatcher() toolscache.ListerWatcher {
	return toolscache.ToListWatcherWithWatchListSemantics(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			began := time.Now()
			read, err := w.list(ctx, w.filter())
			w.watcher.Record("list "+w.resource.String(), began, err)
			if err != nil {
				return nil, err
			}
			list := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: read.version}}
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, obj := range w.merger.setFilter(read.filter, read).changed {
				list.Items = append(list.Items, obj)
			}
			return list, nil
		},
		WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
			w.watcher.ResumeFrom(w.merger.version)
			go w.watcher.Run(ctx)
			return watch.NewProxyWatcher(w.events), nil
		},
	}, w)
}

// IsWatchListSemanticsUnSupported makes the informer begin with a list.
func (*partitionWatch) IsWatchListSemanticsUnSupported() bool { return true }

// feed sends the informer its events.
func (w *partitionWatch) feed(opts Options) request.Feed {
	return request.Feed{
		Subject: w.resource.String(), List: w.relist, Handle: w.pass, Probe: w.upstream.ListWithContext,
		Lifetime: request.BriefWatch, Rewound: opts.Rewound, ListAfterFailure: opts.Tracker == nil,
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return w.upstream.WatchWithContext(w.merger.filter.withSelector(ctx, w.labels.Partition), opts)
		},
		Report: request.LogLasting(opts.Log.WithValues("resource", w.resource.String()), "Cannot watch; retrying"),
	}
}

func (w *partitionWatch) pass(ctx context.Context, event watch.EventType, obj client.Object) {
	w.mu.Lock()
	event, pass := w.merger.mergeEvent(event, obj)
	w.mu.Unlock()
	if !pass {
		return
	}
	if event == watch.Deleted || (event != watch.Bookmark && w.merger.filter.isInput(w.labels.EntryOf(obj).Partition)) {
		w.lose(obj)
	}
	w.send(ctx, event, obj)
}

// lose ends the background work on an object, before any handler can hear of a new one of that name.
func (w *partitionWatch) lose(obj client.Object) {
	if w.merger.filter.sharded {
		w.tracker.Lose(inflight.Key{Kind: w.kind, NamespacedName: client.ObjectKeyFromObject(obj)}, obj.GetResourceVersion())
	}
}

func (w *partitionWatch) relist(ctx context.Context) (version string, _ error) {
	read, err := w.list(ctx, w.filter())
	if err != nil {
		return "", err
	}
	read.latest = true
	w.apply(ctx, read.filter, read)
	return read.version, nil
}

// apply changes to the next filter, and returns once the informer's store reflects that.
func (w *partitionWatch) apply(ctx context.Context, next filter, read *listing) {
	// The last state of a deleted object comes from the store, which must have caught up first.
	w.flush(ctx)
	w.mu.Lock()
	d := w.merger.setFilter(next, read)
	w.mu.Unlock()
	if back := d.rewound; back != nil && w.rewound != nil {
		back.Subject = "one of the " + w.resource.String()
		w.rewound(*back)
	}
	for _, name := range d.lost {
		w.send(ctx, watch.Deleted, w.marker(name))
	}
	for _, name := range d.gone {
		last := w.marker(name)
		if stored, ok, _ := w.store.Get(last); ok {
			last = stored.(client.Object).DeepCopyObject().(client.Object)
		}
		w.lose(last)
		w.send(ctx, watch.Deleted, last)
	}
	for _, bad := range d.goneUndecodable {
		last := w.lastStateOf(bad)
		w.lose(last)
		w.send(ctx, watch.Deleted, last)
	}
	for _, guard := range w.guards() {
		guard.Gained(d.gained)
	}
	for _, obj := range d.changed {
		w.send(ctx, watch.Added, obj)
	}
	for _, name := range d.owned {
		w.announce(ctx, gainName, name)
	}
	w.flush(ctx)
	if d.shrunk && ctx.Err() == nil {
		// No event is on its way to the store, so Replace only rebuilds its maps. It cannot fail on
		// objects that the store already has.
		_ = w.store.Replace(w.store.List(), w.merger.version)
	}
}

// flush waits until the informer, which handles events in order, has stored all that was sent.
func (w *partitionWatch) flush(ctx context.Context) {
	w.send(ctx, watch.Deleted, w.marker(types.NamespacedName{Name: flushName}))
	select {
	case <-w.flushed:
	case <-ctx.Done():
	}
}

func (w *partitionWatch) send(ctx context.Context, event watch.EventType, obj client.Object) {
	select {
	case w.events <- watch.Event{Type: event, Object: obj}:
	case <-w.stopped:
	case <-ctx.Done():
	}
}

// marker returns an object whose deletion removes that name from the store, and is hidden from the handlers.
func (w *partitionWatch) marker(name types.NamespacedName) client.Object {
	obj := w.newObject()
	obj.SetNamespace(name.Namespace)
	obj.SetName(name.Name)
	obj.SetUID(markerUID)
	obj.SetResourceVersion(w.merger.version)
	return obj
}
