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

const (
	firstQuiet = time.Second
	lastQuiet  = 30 * time.Minute
)

type noteKey struct {
	resource *stamp.Resource
	types.NamespacedName
}

// note is what was last reported of an object. It stands in for the status that is not cached.
type note struct {
	uid        types.UID
	state      uint64
	version    string
	generation int64
	deleting   bool
	// rewrites counts the times in a row that the same condition had to be written again.
	rewrites  uint8
	rewriteAt int64 // Unix milliseconds
}

var digestSeed = maphash.MakeSeed()

func (s state) digest() uint64 { return maphash.Comparable(digestSeed, s) | 1 }

// quietUntil backs off from a controller that keeps wiping the condition. Each of our writes would
// wake it, and each of its writes us.
func (n note) quietUntil() time.Time {
	if n.rewrites == 0 {
		return time.Time{}
	}
	return time.UnixMilli(n.rewriteAt).Add(min(firstQuiet<<(n.rewrites-1), lastQuiet))
}

func (n *note) rewrote() {
	if time.Since(n.quietUntil()) > time.Minute {
		n.rewrites = 0 // It stayed for a good while.
	}
	n.rewrites, n.rewriteAt = min(n.rewrites+1, 12), time.Now().UnixMilli()
}

type notebook struct {
	mu    sync.Mutex
	notes map[noteKey]note
}

func newNotebook() *notebook { return &notebook{notes: map[noteKey]note{}} }

func (b *notebook) get(key noteKey, uid types.UID) note {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.notes[key]; n.uid == uid {
		return n
	}
	return note{uid: uid}
}

func (b *notebook) put(key noteKey, n note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes[key] = n
}

func (b *notebook) forget(key noteKey) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.notes, key)
}

func (b *notebook) keys(onlyDeleting bool) []noteKey {
	b.mu.Lock()
	defer b.mu.Unlock()
	var keys []noteKey
	for key, n := range b.notes {
		if n.deleting || !onlyDeleting {
			keys = append(keys, key)
		}
	}
	return keys
}

// keepHouse counts waiting deletions, and drops the notes of objects that have gone or moved.
func (r *ring) keepHouse(ctx context.Context) error {
	waiting := metrics.DeletionsWaiting.WithLabelValues(r.rules.Ring.Name)
	metrics.DeletionTimeouts.WithLabelValues(r.rules.Ring.Name).Add(0)
	defer waiting.Set(0)
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		for _, key := range r.notes.keys(tick%30 != 0) {
			if err := r.member.GetCache().Get(ctx, key.NamespacedName, blank(key.resource.GroupVersionKind()), client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
				r.notes.forget(key)
			}
		}
		waiting.Set(float64(len(r.notes.keys(true))))
	}
}
