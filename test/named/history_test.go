package named_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// history has every write to some objects since it began.
type history struct {
	mu     sync.Mutex
	first  map[types.UID]object
	writes map[types.UID][]object
}

// record begins the history of objects that nobody is writing.
func record(t *testing.T, families ...family) *history {
	t.Helper()
	h := &history{first: map[types.UID]object{}, writes: map[types.UID][]object{}}
	kinds := map[schema.GroupVersionKind]bool{}
	for _, obj := range slices.Concat(families...) {
		labelOf(t, obj, "")
		h.first[obj.GetUID()], kinds[obj.GroupVersionKind()] = obj.DeepCopy(), true
	}
	for kind := range kinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		testbed.Must(t, cluster.Client.List(t.Context(), list, client.Limit(1)))
		// The API server may end a watch on a busy machine.
		watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), list.GetResourceVersion(), &toolscache.ListWatch{
			WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				return cluster.Client.Watch(ctx, list, &client.ListOptions{Raw: &opts})
			},
		})
		testbed.Must(t, err)
		go h.follow(watcher)
	}
	return h
}

func (h *history) follow(watcher watch.Interface) {
	for event := range watcher.ResultChan() {
		if obj, ok := event.Object.(object); ok && h.first[obj.GetUID()] != nil {
			h.mu.Lock()
			h.writes[obj.GetUID()] = append(h.writes[obj.GetUID()], obj)
			h.mu.Unlock()
		}
	}
}

// of returns an object's versions after the first, at least up to the one given.
func (h *history) of(t *testing.T, obj object) (writes []object) {
	t.Helper()
	testbed.Eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		writes = slices.Clone(h.writes[obj.GetUID()])
		latest := h.first[obj.GetUID()]
		if len(writes) > 0 {
			latest = writes[len(writes)-1]
		}
		if revision(latest) < revision(obj) {
			return fmt.Errorf("the watch has not caught up with %s", id(obj))
		}
		return nil
	})
	return writes
}

// revision orders writes. The test's cluster keeps every resource in one etcd.
func revision(obj object) int {
	n, _ := strconv.Atoi(obj.GetResourceVersion())
	return n
}

// checkMoves fails unless each object that changed shard was written once, no other was written,
// and no family's writes came between another's. It returns the families that moved.
func (h *history) checkMoves(t *testing.T, label string, families []family) (moved []family) {
	t.Helper()
	type write struct{ revision, family int }
	var writes []write
	for i, f := range families {
		for _, obj := range f {
			want := 0
			if h.first[obj.GetUID()].GetLabels()[label] != obj.GetLabels()[label] {
				want = 1
				writes = append(writes, write{revision(obj), i})
			}
			testbed.Equal(t, "writes to "+id(obj), len(h.of(t, obj)), want)
		}
	}
	slices.SortFunc(writes, func(a, b write) int { return cmp.Compare(a.revision, b.revision) })
	seen := map[int]bool{}
	for _, w := range slices.CompactFunc(writes, func(a, b write) bool { return a.family == b.family }) {
		if seen[w.family] {
			t.Errorf("the family of %s was left split while another moved", id(families[w.family][0]))
		}
		seen[w.family], moved = true, append(moved, families[w.family])
	}
	return moved
}
