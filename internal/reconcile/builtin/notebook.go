package builtin

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/stamp"
)

// note is what was last reported of an object. It stands in for the status that is not cached.
type note struct {
	uid   types.UID
	state uint64
	// version is the resourceVersion at which the object had its condition.
	version  string
	deleting bool
	// refused is whether the API server refused the condition.
	refused bool
}

var digestSeed = maphash.MakeSeed()

func (s state) digest() uint64 { return maphash.Comparable(digestSeed, s) | 1 }

type notebook struct {
	mu    sync.Mutex
	notes map[stamp.ID]note
}

func newNotebook() *notebook { return &notebook{notes: map[stamp.ID]note{}} }

func (b *notebook) get(key stamp.ID, uid types.UID) note {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.notes[key]; n.uid == uid {
		return n
	}
	return note{uid: uid}
}

func (b *notebook) put(key stamp.ID, n note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes[key] = n
}

func (b *notebook) forget(key stamp.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.notes, key)
}

func (b *notebook) keys(onlyDeleting bool) []stamp.ID {
	b.mu.Lock()
	defer b.mu.Unlock()
	var keys []stamp.ID
	for key, n := range b.notes {
		if n.deleting || !onlyDeleting {
			keys = append(keys, key)
		}
	}
	return keys
}

// forget drops what is known of an object that has gone or moved.
func (r *ring) forget(key stamp.ID) {
	r.notes.forget(key)
	r.unreferenced.Forget(key)
	r.conditionContests.Forget(key.String())
}

// keepHouse counts waiting deletions, and forgets the objects that have gone or moved.
func (r *ring) keepHouse(ctx context.Context) error {
	waiting := metrics.DeletionsWaiting.WithLabelValues(r.rules.Ring.Name)
	metrics.DeletionTimeouts.WithLabelValues(r.rules.Ring.Name).Add(0)
	defer waiting.Set(0)
	cachedUID := func(key stamp.ID) (_ types.UID, gone bool) {
		obj := blank(key.Resource.GroupVersionKind())
		err := r.member.GetCache().Get(ctx, key.NamespacedName, obj, client.UnsafeDisableDeepCopy)
		return obj.UID, apierrors.IsNotFound(err)
	}
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		for _, key := range r.notes.keys(tick%30 != 0) {
			if _, gone := cachedUID(key); gone {
				r.forget(key)
			}
		}
		for _, failure := range r.failures.all() {
			if _, gone := cachedUID(failure.key); gone {
				r.failures.record(failure.key, nil)
			}
		}
		for owner, d := range r.deletions.all() {
			if uid, _ := cachedUID(d.key); uid != owner {
				r.deletions.end(owner)
			}
		}
		waiting.Set(float64(len(r.notes.keys(true))))
	}
}
