package shard

import (
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const noPartition = -1

// ringLabels are the names of a Ring's labels.
type ringLabels struct{ partition, drain string }

// entry is what a ledger knows of an object.
type entry struct {
	version   string
	partition int
	draining  bool
}

func (l ringLabels) entryOf(obj client.Object) entry {
	labels := obj.GetLabels()
	e := entry{version: obj.GetResourceVersion(), partition: noPartition, draining: labels[l.drain] != ""}
	if p, ok := v1alpha1.ParsePartition(labels[l.partition]); ok {
		e.partition = p
	}
	return e
}

// filter says which objects of a kind belong in the cache: all, unless it is sharded.
type filter struct {
	sharded    bool
	partitions v1alpha1.PartitionSet
}

func (f filter) admits(partition int) bool { return !f.sharded || f.partitions.Has(partition) }

func (l ringLabels) selector(f filter) string {
	if !f.sharded {
		return ""
	}
	if f.partitions.IsEmpty() {
		return l.partition + "=none"
	}
	values := make([]string, 0, f.partitions.Len())
	for p := range f.partitions.All() {
		values = append(values, strconv.Itoa(p))
	}
	return l.partition + " in (" + strings.Join(values, ",") + ")"
}

// listing is a consistent read of the objects that a filter admits.
type listing struct {
	of      filter
	version string
	items   []client.Object
	// latest is set if no event was taken since the read began, so that it overrules the ledger.
	latest bool
}

// ledger turns lists and watches under changing filters into one stream of events. It does no I/O.
//
// Only gained partitions are listed, so after a change some partitions are known as of a later
// version than others. The watch resumes from the earliest, and the ledger drops what is replayed.
type ledger struct {
	labels  ringLabels
	filter  filter
	objects map[types.NamespacedName]entry
	// peak is the most that objects has held at a splice. A map keeps the room that it once needed.
	peak int
	// position is where the watch resumes. floors say up to which version each partition is known.
	position string
	floors   map[int]string
}

// difference is what a change of filter means for the cache.
type difference struct {
	// lost are no longer this member's. gone were deleted, or relabelled, unseen.
	lost, gone []types.NamespacedName
	changed    []client.Object
	// shrunk is set if so much has left that maps are worth building anew.
	shrunk bool
}

// splice changes to the next filter. read has every partition that is new to it, and may be nil.
func (l *ledger) splice(next filter, read *listing) difference {
	var diff difference
	var listed map[types.NamespacedName]bool
	if read != nil {
		listed = make(map[types.NamespacedName]bool, len(read.items))
		for _, obj := range read.items {
			key, e := client.ObjectKeyFromObject(obj), l.labels.entryOf(obj)
			listed[key] = true
			known, ok := l.objects[key]
			if ok && (known.version == e.version || (!read.latest && newer(known.version, e.version))) {
				continue
			}
			l.objects[key] = e
			diff.changed = append(diff.changed, obj)
		}
	}
	l.peak = max(l.peak, len(l.objects))
	for key, known := range l.objects {
		switch {
		case !next.admits(known.partition):
			diff.lost = append(diff.lost, key)
		case read != nil && read.of.admits(known.partition) && !listed[key] && (read.latest || !newer(known.version, read.version)):
			diff.gone = append(diff.gone, key)
		default:
			continue
		}
		delete(l.objects, key)
	}
	if diff.shrunk = len(l.objects) < l.peak*2/3; diff.shrunk {
		kept := make(map[types.NamespacedName]entry, len(l.objects))
		maps.Copy(kept, l.objects)
		l.objects, l.peak = kept, len(kept)
	}
	l.rewind(next, read)
	l.filter = next
	return diff
}

func (l *ledger) rewind(next filter, read *listing) {
	if read == nil {
		return
	}
	if read.of == next {
		l.position, l.floors = read.version, nil
		return
	}
	floors := make(map[int]string, next.partitions.Len())
	for p := range next.partitions.All() {
		switch {
		case read.of.admits(p):
			floors[p] = read.version
		case newer(l.floors[p], l.position):
			floors[p] = l.floors[p]
		default:
			floors[p] = l.position
		}
	}
	l.floors = floors
	if newer(l.position, read.version) {
		l.position = read.version
	}
}

// take records an event from the watch. It returns the type under which to pass it on, if any.
func (l *ledger) take(change watch.EventType, obj client.Object) (watch.EventType, bool) {
	key, e := client.ObjectKeyFromObject(obj), l.labels.entryOf(obj)
	l.position = e.version
	if change == watch.Bookmark {
		return change, true
	}
	known, ok := l.objects[key]
	floor := l.floors[e.partition]
	switch {
	case ok && (newer(known.version, e.version) || (known.version == e.version && change != watch.Deleted)):
		return "", false
	// The partition is known as of a later version, and did not have this object then.
	case change == watch.Deleted || floor == e.version || newer(floor, e.version):
		delete(l.objects, key)
		return watch.Deleted, ok
	default:
		l.objects[key] = e
		return change, true
	}
}

// newer reports whether resourceVersion a is known to be later than b.
func newer(a, b string) bool {
	if a == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// ordered reports whether an API's resourceVersions can be compared. An aggregated API's need not be.
func ordered(version string) bool {
	_, err := resourceversion.CompareResourceVersion(version, version)
	return err == nil
}
