package shard

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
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

	// position is where the watch resumes; empty if a list must come first. Only run uses it.
	position string
	failed   failures
	// unserved is set once the API server has stopped serving the client's version.
	unserved atomic.Bool
}

func (w *drainWatch) run(ctx context.Context) {
	for retry := (backoff{}); ctx.Err() == nil; {
		verb, err := w.follow(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
			retry = backoff{}
			continue
		case apierrors.IsNotFound(err):
			w.unserved.Store(true) // The drainer looks for another version, and reports if there is none.
			w.failed.clear()
		default:
			w.failed.record(verb+" "+w.resource.String()+" for drains", time.Now(), err)
		}
		if needsList(err) {
			w.position = ""
		}
		if retry.lasting() {
			w.log.Error(err, "Cannot watch for drains; retrying", "resource", w.resource.String())
		}
		retry.wait(ctx)
	}
}

// follow lists if it must, and watches for a while. verb is that of the request that ended it.
func (w *drainWatch) follow(ctx context.Context) (verb string, _ error) {
	if w.position == "" {
		if err := w.list(ctx); err != nil {
			return "list", err
		}
	}
	events, err := openWatch(ctx, func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		opts.LabelSelector, opts.AllowWatchBookmarks = w.selector, true
		return w.client.Watch(ctx, opts)
	}, w.position, informerWatchLifetime)
	if err != nil {
		return "watch", err
	}
	defer events.Stop()
	return "watch", events.each(&w.failed, w.take)
}

func (w *drainWatch) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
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
	w.position = list.ResourceVersion
	return w.store.Replace(items, w.position)
}

func (w *drainWatch) take(event watch.Event) {
	obj, ok := event.Object.(*metav1.PartialObjectMetadata)
	if !ok {
		return
	}
	// The store fails only on an object without metadata.
	switch w.position = obj.ResourceVersion; event.Type {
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
