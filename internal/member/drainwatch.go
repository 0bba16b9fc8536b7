package member

import (
	"context"
	"sync/atomic"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/member/request"
)

// drainWatch keeps the objects of one resource, in one namespace or all, whose drain is requested.
// An informer would hide some of its failures, and wait up to a minute to recover from the others.
type drainWatch struct {
	client   metadata.ResourceInterface
	resource schema.GroupResource
	selector string
	log      logr.Logger
	store    toolscache.Store
	wake     chan<- struct{}

	watcher request.Watcher
	// version is the resourceVersion from which the watch resumes, or empty if a list must come first. Only run's goroutine uses it.
	version string
	// unserved is set once the API server has stopped serving the client's API version.
	unserved atomic.Bool
}

func (w *drainWatch) run(ctx context.Context) {
	log := func(err error) {
		w.log.Error(err, "Cannot watch for drains; retrying", "resource", w.resource.String())
	}
	w.watcher.Run(ctx, log, func(ctx context.Context) (string, error) {
		verb, err := w.listAndWatch(ctx)
		if apierrors.IsNotFound(err) {
			w.unserved.Store(true) // The drainer looks for another API version, and reports if there is none.
			return "", err
		}
		if request.NeedsList(err) {
			w.version = ""
		}
		return verb + " " + w.resource.String() + " for drains", err
	})
}

// listAndWatch lists if it must, and watches for a while. verb is that of its last request.
func (w *drainWatch) listAndWatch(ctx context.Context) (verb string, _ error) {
	if w.version == "" {
		if err := w.list(ctx); err != nil {
			return "list", err
		}
	}
	return "watch", w.watcher.Watch(ctx, func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		opts.LabelSelector, opts.AllowWatchBookmarks = w.selector, true
		return w.client.Watch(ctx, opts)
	}, w.version, request.WatchLifetime, w.handle)
}

func (w *drainWatch) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, request.PageTimeout)
	defer cancel()
	list, err := w.client.List(ctx, metav1.ListOptions{LabelSelector: w.selector})
	if err != nil {
		return err
	}
	items := make([]any, len(list.Items))
	for i := range list.Items {
		items[i] = &list.Items[i]
	}
	defer w.notify()
	w.version = list.ResourceVersion
	return w.store.Replace(items, w.version)
}

func (w *drainWatch) handle(event watch.EventType, obj client.Object) {
	// The store fails only on an object without metadata.
	switch w.version = obj.GetResourceVersion(); event {
	case watch.Added, watch.Modified:
		_ = w.store.Update(obj)
		w.notify()
	case watch.Deleted:
		_ = w.store.Delete(obj)
	}
}

func (w *drainWatch) notify() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}
