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

type label struct {
	object v1alpha1.ObjectName
	value  string
	// sweep is the number of the sweep in or after which it was last seen.
	sweep int
}

// labelled are the objects of one Ring.
type labelled struct {
	objects map[v1alpha1.ObjectName]label
	sweep   int
	// complete is whether a sweep has ended.
	complete bool
}

// NewIndex returns an empty Index.
func NewIndex() *Index {
	return &Index{changes: make(chan event.TypedGenericEvent[string], 1024), rings: map[string]*labelled{}}
}

// Observe takes an object as it is, or as it was before it went. A nil Index ignores all calls.
func (x *Index) Observe(rules *stamp.Rules, obj *stamp.Object, exists bool) {
	x.update(rules.Ring.Name, func(l *labelled) (changed bool) {
		name, hasLabel := obj.ID().ObjectName(), exists && rules.IsQuarantined(obj.Labels)
		before, had := l.objects[name]
		delete(l.objects, name)
		if hasLabel {
			l.objects[name] = label{name, obj.Labels[rules.QuarantineLabel], l.sweep}
		}
		return had != hasLabel || before.value != l.objects[name].value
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
			maps.DeleteFunc(l.objects, func(_ v1alpha1.ObjectName, seen label) bool { return seen.sweep != l.sweep })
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
		x.rings[ring] = &labelled{objects: map[v1alpha1.ObjectName]label{}}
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
func (x *Index) list(ring string) (labels []label, complete bool) {
	x.update(ring, func(l *labelled) bool {
		labels, complete = slices.Collect(maps.Values(l.objects)), l.complete
		return false
	})
	slices.SortFunc(labels, func(a, b label) int { return strings.Compare(a.object.String(), b.object.String()) })
	return labels, complete
}

func (x *Index) forget(ring string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.rings, ring)
}
