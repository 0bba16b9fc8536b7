package member

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
)

// limitedDrainPage is the page size under Options.MaxDrains. It is small, because annotations can be large.
const limitedDrainPage = 25

// drainWatch keeps the objects of one resource, in one namespace or all, whose drain is requested.
type drainWatch struct {
	client metadata.ResourceInterface
	ring   string
	wake   chan<- struct{}

	mu       sync.Mutex
	requests drainRequests

	watcher *request.Watcher
	// unserved is set once the API server has stopped serving the client's API version.
	unserved atomic.Bool
}

func (w *drainWatch) feed(resource schema.GroupResource, log logr.Logger) request.Feed {
	return request.Feed{
		Subject: resource.String() + " for drains", List: w.list, Watch: w.watch, Handle: w.handle,
		Lifetime: request.LongWatch,
		Probe: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return w.client.List(ctx, opts)
		},
		Report: request.LogLasting(log.WithValues("resource", resource.String()), "Cannot watch for drains; retrying"),
	}
}

func (w *drainWatch) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.LabelSelector = w.selector()
	events, err := w.client.Watch(ctx, opts)
	if apierrors.IsNotFound(err) {
		return nil, apierrors.NewResourceExpired(err.Error()) // The list that follows notes it.
	}
	return events, err
}

func (w *drainWatch) selector() string {
	return v1alpha1.DrainLabel(w.ring) + "=" + v1alpha1.DrainRequested
}

func (w *drainWatch) list(ctx context.Context) (version string, _ error) {
	w.mu.Lock()
	listed := drainRequests{limit: w.requests.limit, granted: w.requests.granted}
	w.mu.Unlock()
	opts := metav1.ListOptions{LabelSelector: w.selector()}
	if listed.limit > 0 {
		opts.Limit = limitedDrainPage
	}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, request.PageTimeout)
		page, err := w.client.List(pageCtx, opts)
		cancel()
		if apierrors.IsNotFound(err) {
			w.unserved.Store(true) // The drainer looks for another API version, and reports if there is none.
			return "", nil
		}
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			listed.set(w.requestOf(&page.Items[i]))
		}
		opts.Continue = page.Continue
		if opts.Continue == "" {
			version = page.ResourceVersion
			break
		}
	}
	defer w.notify()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests.replace(listed)
	return version, nil
}

func (w *drainWatch) handle(_ context.Context, event watch.EventType, obj client.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch event {
	case watch.Added, watch.Modified:
		w.requests.set(w.requestOf(obj))
		w.notify()
	case watch.Deleted:
		delete(w.requests.byName, client.ObjectKeyFromObject(obj))
	}
}

func (w *drainWatch) requestOf(obj client.Object) *drainRequest {
	partition, ok := v1alpha1.ParsePartition(obj.GetLabels()[v1alpha1.PartitionLabel(w.ring)])
	if !ok {
		partition = -1
	}
	return &drainRequest{
		name: client.ObjectKeyFromObject(obj), uid: obj.GetUID(), version: obj.GetResourceVersion(), partition: partition,
		seen: time.Now(),
	}
}

// requestsIn returns the drains in the member's partitions. If some were left out and there is room now, it asks for a
// new list.
func (w *drainWatch) requestsIn(granted v1alpha1.PartitionSet) []*drainRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	requests, needsList := w.requests.in(granted)
	if needsList {
		select {
		case w.watcher.Interrupts() <- func(context.Context) { w.watcher.ListAgain() }:
		default: // The watch is busy, and is asked again at the drainer's next pass.
		}
	}
	return requests
}

func (w *drainWatch) notify() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}
