package partitioncache

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/signet-k8s/signet/internal/member/request"
)

const (
	// manyInputs is about as many objects as can be listed in the second that a bookmark takes to come.
	manyInputs = 5000
	// The API server sends a bookmark two seconds before a watch ends, by a timer that ticks once a second.
	earlyBookmarkSeconds = 3
	catchUpTimeout       = 4 * time.Second
)

// awaitedVersion has reached closed once the informer's store has every change up to the version.
type awaitedVersion struct {
	version string
	reached chan struct{}
}

// catchUp reports whether the store has come to have every write that was made before the call. It spares a list of the
// objects that are in none of the member's partitions, and does not try if that list would be quicker.
func (w *partitionWatch) catchUp(ctx context.Context) bool {
	f, inputs := w.filter(), 0
	w.each(func(_ types.NamespacedName, e Entry) {
		if !f.sharded || f.isInput(e.Partition) {
			inputs++
		}
	})
	if inputs < manyInputs {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	page, err := w.upstream.ListWithContext(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return false // The list that follows reports it.
	}
	version, _ := meta.NewAccessor().ResourceVersion(page)
	if !request.Ordered(version) {
		return false
	}
	awaited := &awaitedVersion{version, make(chan struct{})}
	for interrupts := w.watcher.Interrupts; ; {
		select {
		case interrupts <- func(context.Context) { w.awaited = awaited }:
			interrupts = nil
		case <-awaited.reached:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func withEarlyBookmark(open toolscache.WatchFuncWithContext) toolscache.WatchFuncWithContext {
	return func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		opts.TimeoutSeconds = new(int64(earlyBookmarkSeconds))
		return open(ctx, opts)
	}
}
