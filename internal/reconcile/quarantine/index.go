package quarantine

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Index has the objects that carry a Ring's quarantine label. The backfill fills it, since that sees every object
// anyway.
type Index struct {
	changes chan event.TypedGenericEvent[string]

	mu    sync.Mutex
	rings map[string]*labelled
}

// labelled are the objects of one Ring, each with the number of the sweep in or after which it was last seen.
type labelled struct {
	objects map[v1alpha1.ObjectName]int
	sweep   int
	// complete is whether a sweep has ended.
	complete bool
}

// NewIndex returns an empty Index.
func NewIndex() *Index {
	return &Index{changes: make(chan event.TypedGenericEvent[string], 1024), rings: map[string]*labelled{}}
}

// Observe takes an object, and whether it exists with the label. A nil Index ignores all calls.
func (x *Index) Observe(ring string, id stamp.ID, hasLabel bool) {
	x.update(ring, func(l *labelled) (changed bool) {
		name := id.ObjectName()
		_, had := l.objects[name]
		delete(l.objects, name)
		if hasLabel {
			l.objects[name] = l.sweep
		}
		return had != hasLabel
	})
}

// Sweep begins a look at all of a Ring's objects. If end is called, those that have not been observed since are
// dropped.
func (x *Index) Sweep(ring string) (end func()) {
	x.update(ring, func(l *labelled) bool {
		l.sweep++
		return false
	})
	return func() {
		x.update(ring, func(l *labelled) bool {
			maps.DeleteFunc(l.objects, func(_ v1alpha1.ObjectName, sweep int) bool { return sweep != l.sweep })
			l.complete = true
			return true
		})
	}
}

func (x *Index) update(ring string, change func(*labelled) (changed bool)) {
	if x == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.rings[ring] == nil {
		x.rings[ring] = &labelled{objects: map[v1alpha1.ObjectName]int{}}
	}
	if !change(x.rings[ring]) {
		return
	}
	select {
	case x.changes <- event.TypedGenericEvent[string]{Object: ring}:
	default: // The controller is behind, and looks again after each pass that finds an object.
	}
}

// list returns a Ring's objects by name, and whether those are known to be all.
func (x *Index) list(ring string) (names []v1alpha1.ObjectName, complete bool) {
	x.update(ring, func(l *labelled) bool {
		names, complete = slices.Collect(maps.Keys(l.objects)), l.complete
		return false
	})
	slices.SortFunc(names, func(a, b v1alpha1.ObjectName) int { return strings.Compare(a.String(), b.String()) })
	return names, complete
}

func (x *Index) forget(ring string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.rings, ring)
}
