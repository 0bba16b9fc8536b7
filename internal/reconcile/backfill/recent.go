package backfill

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// recentFor covers the events and retries that follow one step of a move.
	recentFor = 15 * time.Second
	// With these limits, the objects take at most about 10 MiB.
	maxRecent, maxRecentBytes = 4096, 2 << 10
)

// recent has the latest versions of the objects that are being moved. Each step of a move brings an event, and reading
// the object and its owner again for each would be most of the move's requests.
//
// An object is kept only from an event on, so a later event follows whatever makes it out of date, unless the watch has
// a gap. A nil recent keeps nothing.
type recent struct {
	mu      sync.Mutex
	objects *cache.LRUExpireCache
}

func newRecent() *recent { return &recent{objects: cache.NewLRUExpireCache(maxRecent)} }

// get returns nil if the object has to be read.
func (r *recent) get(id stamp.ID) *stamp.Object {
	if r == nil {
		return nil
	}
	obj, _ := r.objects.Get(id)
	known, _ := obj.(*stamp.Object)
	return known
}

// add takes the object of an event.
func (r *recent) add(obj *stamp.Object) { r.put(obj, true) }

// update takes any version of an object, if that is kept already.
func (r *recent) update(obj *stamp.Object) { r.put(obj, false) }

func (r *recent) put(obj *stamp.Object, adds bool) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch known := r.get(obj.ID()); {
	case obj.Resource.NeedsBody() || obj.Size() > maxRecentBytes || !request.Ordered(obj.ResourceVersion):
		r.objects.Remove(obj.ID())
	case known == nil && adds, known != nil && request.Newer(obj.ResourceVersion, known.ResourceVersion):
		r.objects.Add(obj.ID(), obj, recentFor)
	}
}

// forget is for an object that has gone, or whose patch has failed.
func (r *recent) forget(id stamp.ID) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.objects.Remove(id)
	}
}

// reset is for a gap in a watch.
func (r *recent) reset() {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.objects.RemoveAll(func(any) bool { return true })
	}
}

// ownersFor returns the owners of an object as they are kept, if that is enough to show that it needs no patch for now.
// Otherwise it returns nil, since no write is decided without a read of the owners.
func (r *recent) ownersFor(rules stamp.Stamper, obj *stamp.Object) stamp.Owners {
	seen := map[stamp.ID]*stamp.Object{}
	owners := rules.ReadOwners(func(id stamp.ID) (*stamp.Object, error) {
		if seen[id] == nil {
			seen[id] = r.get(id)
		}
		if seen[id] == nil {
			return nil, errNotCached
		}
		return seen[id], nil
	})
	goal, err := rules.Goal(obj, owners)
	if err != nil || goal.Owner == nil || (!goal.Owner.Moving && !obj.Carries(rules.Next(obj, goal).Meta)) {
		return nil
	}
	return owners
}
