package partitioncache

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
)

// merger merges lists and watches under changing filters into one stream of events. It does no I/O.
//
// Only gained partitions are listed, so after a change some partitions are known as of a later
// version than others. The watch resumes from the earliest, and the merger drops what is replayed.
type merger struct {
	labels  Labels
	filter  filter
	objects map[types.NamespacedName]Entry
	// undecodable objects are not among those, and are neither cached nor taken for deleted.
	undecodable map[types.NamespacedName]Undecodable
	// counts has the number of objects in each partition, which every renewal of the Lease reports.
	counts map[int]int
	// peak is the largest size of objects at a change of filter. A Go map never frees room that it once needed.
	peak int
	// version is where the watch resumes, and knownAsOf is the version up to which each partition is known.
	version   string
	knownAsOf map[int]string
}

func newMerger(labels Labels) merger {
	return merger{
		labels: labels, objects: map[types.NamespacedName]Entry{}, counts: map[int]int{},
		undecodable: map[types.NamespacedName]Undecodable{},
	}
}

// diff is what a change of filter means for the informer's store.
type diff struct {
	// lost objects are no longer this member's. gone objects were deleted or relabelled without an event.
	lost, gone      []types.NamespacedName
	goneUndecodable []Undecodable
	changed         []client.Object
	// owned objects were cached as inputs, and are now the member's to work on. The newest come first.
	owned []types.NamespacedName
	// gained are those of changed and owned that are announced at low priority.
	gained []types.NamespacedName
	// shrunk is set if so many objects have left that the store's maps are worth rebuilding.
	shrunk bool
	// rewound is set if the list has an earlier state of an object than it must have.
	rewound *request.RewoundError
}

func (m *merger) put(key types.NamespacedName, e Entry) {
	if known, ok := m.objects[key]; ok {
		m.counts[known.Partition]--
	}
	m.objects[key] = e
	m.counts[e.Partition]++
}

func (m *merger) remove(key types.NamespacedName) {
	if known, ok := m.objects[key]; ok {
		m.counts[known.Partition]--
		delete(m.objects, key)
	}
}

// setFilter changes to the next filter. read must cover every gained partition, and may be nil if there is none.
func (m *merger) setFilter(next filter, read *listing) diff {
	var d diff
	var listed map[types.NamespacedName]bool
	owned := m.newlyOwned(next)
	// A whole store has caught up through its watch. An object that a list of some partitions lacks may only have moved.
	merges := read != nil && (read.filter.whole || !next.whole)
	if merges {
		listed = make(map[types.NamespacedName]bool, len(read.items))
		for _, obj := range read.items {
			key, e := client.ObjectKeyFromObject(obj), m.labels.EntryOf(obj)
			listed[key] = true
			known, ok := m.objects[key]
			if ok && request.Newer(known.Version, e.Version) && !request.Newer(known.Version, read.version) {
				d.rewound = &request.RewoundError{Seen: known.Version, Found: e.Version}
			}
			if ok && (known.Version == e.Version || (!read.latest && request.Newer(known.Version, e.Version))) {
				continue
			}
			e.gained = !ok && read.isGain != nil && read.isGain(e)
			if e.gained && !next.isInput(e.Partition) {
				d.gained = append(d.gained, key)
			}
			m.put(key, e)
			d.changed = append(d.changed, obj)
		}
		m.rewind(next, read)
	}
	d.goneUndecodable = m.mergeUndecodable(next, read)
	m.peak = max(m.peak, len(m.objects))
	for key, known := range m.objects {
		bad, isUndecodable := m.undecodable[key]
		switch {
		case !next.matches(known.Partition) || (isUndecodable && !bad.isMended):
			d.lost = append(d.lost, key)
		case merges && read.filter.matches(known.Partition) && !listed[key] &&
			(read.latest || !request.Newer(known.Version, read.version)):
			d.gone = append(d.gone, key)
		default:
			continue
		}
		m.remove(key)
	}
	for _, key := range owned {
		e, remains := m.objects[key]
		if !remains || next.isInput(e.Partition) {
			continue
		}
		e.gained = read != nil && read.isGain != nil && read.isGain(e)
		m.put(key, e)
		d.owned = append(d.owned, key)
		if e.gained {
			d.gained = append(d.gained, key)
		}
	}
	d.shrunk = len(m.objects) < m.peak*2/3
	if d.shrunk {
		kept := make(map[types.NamespacedName]Entry, len(m.objects))
		maps.Copy(kept, m.objects)
		m.objects, m.peak = kept, len(kept)
	}
	m.filter = next
	return d
}

// newlyOwned returns the inputs that the next filter makes the member's own, the newest first.
func (m *merger) newlyOwned(next filter) (keys []types.NamespacedName) {
	if !m.filter.whole && !m.filter.unowned {
		return nil
	}
	for key, known := range m.objects {
		if m.filter.isInput(known.Partition) && !next.isInput(known.Partition) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b types.NamespacedName) int {
		return newerVersionFirst(m.objects[a].Version, m.objects[b].Version)
	})
	return keys
}

// rewind sets the watch to resume from a version that misses no event of a listed or a kept partition.
func (m *merger) rewind(next filter, read *listing) {
	if read.filter == next {
		m.version, m.knownAsOf = read.version, nil
		return
	}
	knownAsOf := make(map[int]string, next.partitions.Len())
	partitions := slices.Collect(next.partitions.All())
	if next.whole {
		partitions = slices.Collect(v1alpha1.FirstPartitions(next.total).All())
	}
	if next.unowned || next.whole {
		partitions = append(partitions, -1)
	}
	for _, p := range partitions {
		switch {
		case read.filter.matches(p):
			knownAsOf[p] = read.version
		case request.Newer(m.knownAsOf[p], m.version):
			knownAsOf[p] = m.knownAsOf[p]
		default:
			knownAsOf[p] = m.version
		}
	}
	m.knownAsOf = knownAsOf
	if request.Newer(m.version, read.version) {
		m.version = read.version
	}
}

// mergeEvent records an event from the watch. It returns the type under which to pass it on, if any.
func (m *merger) mergeEvent(event watch.EventType, obj client.Object) (watch.EventType, bool) {
	key, e := client.ObjectKeyFromObject(obj), m.labels.EntryOf(obj)
	m.version = e.Version
	if event == watch.Bookmark {
		return event, true
	}
	if bad, ok := m.undecodable[key]; ok {
		if request.Newer(bad.Version, e.Version) {
			return "", false
		}
		bad.isMended = true
		m.undecodable[key] = bad
	}
	known, ok := m.objects[key]
	asOf := m.knownAsOf[e.Partition]
	switch {
	case ok && (request.Newer(known.Version, e.Version) || (known.Version == e.Version && event != watch.Deleted)):
		return "", false
	// If the partition is known as of this version or a later one, the object had left it again by then.
	case event == watch.Deleted || asOf == e.Version || request.Newer(asOf, e.Version):
		m.remove(key)
		delete(m.undecodable, key)
		return watch.Deleted, ok
	default:
		e.gained = known.gained // A handler may have yet to see the creation.
		m.put(key, e)
		return event, true
	}
}
