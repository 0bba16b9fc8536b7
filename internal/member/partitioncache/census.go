package partitioncache

import (
	"context"
	"hash/maphash"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/request"
)

const censusPage = 2000

// Census knows in which partition each object of a resource is, whoever holds it. It keeps a few bytes for each.
type Census struct {
	*request.Watcher
	client metadata.ResourceInterface
	labels Labels
	seed   maphash.Seed
	// seen is told of each object that is listed or changed.
	seen func(name types.NamespacedName, partition int)

	mu sync.RWMutex
	// partitions is by the hash of a name. It is nil until the first list.
	partitions map[uint64]int16
}

// NewCensus returns a Census that knows nothing until it runs.
func (c *Cache) NewCensus(
	objects metadata.ResourceInterface, subject string, seen func(types.NamespacedName, int),
) *Census {
	census := &Census{client: objects, labels: c.Labels, seed: maphash.MakeSeed(), seen: seen}
	census.Watcher = request.NewWatcher(request.Feed{
		Subject: subject, List: census.list, Watch: objects.Watch, Handle: census.handle, Lifetime: request.LongWatch,
		Probe: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return objects.List(ctx, opts)
		},
		Report: request.LogLasting(c.opts.Log.WithValues("resource", subject), "Cannot watch for new names; retrying"),
	})
	return census
}

// Find returns an object's partition, which is -1 if it has none. known is false if the Census cannot tell.
func (c *Census) Find(name types.NamespacedName) (partition int, exists, known bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found, exists := c.partitions[maphash.Comparable(c.seed, name)]
	return int(found), exists, c.partitions != nil && len(c.Failures()) == 0
}

func (c *Census) list(ctx context.Context) (version string, _ error) {
	listed := map[uint64]int16{}
	for opts := (metav1.ListOptions{Limit: censusPage}); ; {
		pageCtx, cancel := context.WithTimeout(ctx, request.PageTimeout)
		page, err := c.client.List(pageCtx, opts)
		cancel()
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			name, partition := client.ObjectKeyFromObject(&page.Items[i]), c.labels.EntryOf(&page.Items[i]).Partition
			listed[maphash.Comparable(c.seed, name)] = int16(partition)
			c.seen(name, partition)
		}
		version, opts.Continue = page.ResourceVersion, page.Continue
		if opts.Continue == "" {
			break
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.partitions = listed
	return version, nil
}

func (c *Census) handle(_ context.Context, event watch.EventType, obj client.Object) {
	name, partition := client.ObjectKeyFromObject(obj), c.labels.EntryOf(obj).Partition
	key := maphash.Comparable(c.seed, name)
	switch event {
	case watch.Added, watch.Modified:
		c.mu.Lock()
		c.partitions[key] = int16(partition)
		c.mu.Unlock()
		c.seen(name, partition)
	case watch.Deleted:
		c.mu.Lock()
		delete(c.partitions, key)
		c.mu.Unlock()
	}
}
