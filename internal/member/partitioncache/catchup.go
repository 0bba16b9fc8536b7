package partitioncache

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	// manyInputs is about as many objects as can be listed in the second that a bookmark takes to come.
	manyInputs     = 5000
	catchUpTimeout = 4 * time.Second
)

// catchUp reports whether the store has come to have every write that was made before the call. It spares a list of the
// objects that are in none of the member's partitions, and does not try if that list would be quicker.
func (w *partitionWatch) catchUp(ctx context.Context) bool {
	if !w.hasManyInputs() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	page, err := w.upstream.ListWithContext(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return false // The list that follows reports it.
	}
	version, _ := meta.NewAccessor().ResourceVersion(page)
	return request.Ordered(version) && w.watcher.Reach(ctx, version, w.flush)
}

func (w *partitionWatch) hasManyInputs() bool {
	f, inputs := w.filter(), 0
	for partition, count := range w.counts() {
		if !f.sharded || f.isInput(partition) {
			inputs += count
		}
	}
	return inputs >= manyInputs
}

// CatchesUpSlowly reports whether each gain, however small, may have to wait for a bookmark.
func (c *Cache) CatchesUpSlowly() bool {
	return slices.ContainsFunc(c.allWatches(), (*partitionWatch).hasManyInputs)
}
