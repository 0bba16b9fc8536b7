package lifecycle

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// ownWriteMemory is how long a write is remembered. A watch event that comes later only costs a pass.
const ownWriteMemory = 30 * time.Second

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// ownWrites keeps a Reconciler's writes from bringing another pass. It drops only an update that leads
// from the version that was written over straight to the one that the write returned, so it hides nobody else's change.
type ownWrites struct {
	mu sync.Mutex
	// queue is nil unless the controller came from Builder.
	queue queue
	// writes has an *ownWrite for each objectVersion that was written over.
	writes *cache.Expiring
}

type objectVersion struct {
	uid             types.UID
	resourceVersion string
}

func versionOf(obj client.Object) objectVersion {
	return objectVersion{obj.GetUID(), obj.GetResourceVersion()}
}

type ownWrite struct {
	returned bool
	// result is the resourceVersion that the write made. It is empty if the write failed or changed nothing.
	result string
	// dropped is the resourceVersion of an update that was dropped, perhaps before the write had returned.
	dropped string
}

// setQueue is a source that only learns the controller's queue.
func (w *ownWrites) setQueue(_ context.Context, q queue) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = q
	return nil
}

// record calls send, which writes obj and leaves the new resourceVersion in it.
func (w *ownWrites) record(obj client.Object, send func() error) error {
	from, write := versionOf(obj), &ownWrite{}
	w.writes.Set(from, write, ownWriteMemory)
	err := send()

	w.mu.Lock()
	defer w.mu.Unlock()
	write.returned = true
	if err == nil && versionOf(obj) != from {
		write.result = obj.GetResourceVersion()
	}
	if write.dropped != "" && write.dropped != write.result {
		w.queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
	}
	return err
}

// needsPass is the predicate for updates. An update can overtake the response to its write, so one
// that may be the write's is dropped, and record queues the object if it was not.
func (w *ownWrites) needsPass(e event.UpdateEvent) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	from, to := versionOf(e.ObjectOld), versionOf(e.ObjectNew)
	write := w.over(from)
	if write == nil || w.queue == nil || from == to || (write.returned && write.result != to.resourceVersion) {
		return true
	}
	write.dropped = to.resourceVersion
	w.writes.Set(from, write, ownWriteMemory) // A pass may just have read the old version, and be about to ask replaced.
	return false
}

// replaced reports whether obj is older than one of the writes. A pass must not work from such a
// copy, because no event would bring another pass to correct it.
func (w *ownWrites) replaced(obj client.Object) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	write := w.over(versionOf(obj))
	return write != nil && write.result != ""
}

func (w *ownWrites) over(version objectVersion) *ownWrite {
	value, _ := w.writes.Get(version)
	write, _ := value.(*ownWrite)
	return write
}
