package partitioncache

import (
	"maps"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

var testLabels = Labels{Partition: "partition", Drain: "drain"}

// stored is an object in the model: its partition, and the version that last wrote it.
type stored struct{ partition, version int }

func (s stored) object(name string, version int) client.Object {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name: name, ResourceVersion: strconv.Itoa(version), Labels: map[string]string{"partition": strconv.Itoa(s.partition)},
	}}
}

// model is an API server's history, and a cache that a merger keeps up with it.
type model struct {
	states  []map[string]stored // by version
	merger  merger
	cache   map[string]int // the version of each object
	watchAt int
	// known is the version as of which the cache has each partition.
	known    map[int]int
	prepared *filterChange
}

func (m *model) latest() int { return len(m.states) - 1 }

func (m *model) list(of filter) *listing {
	read := &listing{filter: of, version: strconv.Itoa(m.latest())}
	for name, s := range m.states[m.latest()] {
		if of.matches(s.partition) {
			read.items = append(read.items, s.object(name, s.version))
		}
	}
	return read
}

// deliver passes on the next version as a filtered watch would.
func (m *model) deliver(t *rapid.T) {
	m.watchAt++
	before, after := m.states[m.watchAt-1], m.states[m.watchAt]
	for _, name := range []string{"a", "b", "c"} {
		old, existed := before[name]
		now, exists := after[name]
		was, is := existed && m.merger.filter.matches(old.partition), exists && m.merger.filter.matches(now.partition)
		change, obj := watch.Modified, now.object(name, m.watchAt)
		if old == now || (!was && !is) {
			continue
		} else if !is {
			change, obj = watch.Deleted, old.object(name, m.watchAt)
		}
		switch change, pass := m.merger.mergeEvent(change, obj); {
		case !pass:
		case change == watch.Deleted:
			delete(m.cache, name)
		case m.watchAt <= m.known[now.partition] || m.watchAt <= m.cache[name]:
			t.Fatalf("%s goes back to version %d", name, m.watchAt)
		default:
			m.cache[name] = m.watchAt
		}
	}
	for p := range m.merger.filter.partitions.All() {
		m.known[p] = max(m.known[p], m.watchAt)
	}
}

func (m *model) commit(t *rapid.T) {
	s := m.prepared
	m.prepared = nil
	before := maps.Clone(m.cache)
	d := m.merger.setFilter(s.next, s.read)
	for _, key := range append(d.lost, d.gone...) {
		delete(m.cache, key.Name)
	}
	for _, obj := range d.changed {
		version, _ := strconv.Atoi(obj.GetResourceVersion())
		if version <= m.cache[obj.GetName()] {
			t.Fatalf("%s is announced again at version %d", obj.GetName(), version)
		}
		m.cache[obj.GetName()] = version
	}
	m.watchAt, _ = strconv.Atoi(m.merger.version)
	clear(m.known)
	if s.read == nil {
		return
	}
	if s.next.whole {
		if !maps.Equal(m.cache, before) {
			t.Fatalf("a list of some partitions changed a whole cache from %v to %v", before, m.cache)
		}
		return
	}
	readAt, _ := strconv.Atoi(s.read.version)
	for p := range s.read.filter.partitions.All() {
		m.known[p] = readAt
	}
	for name, want := range m.states[readAt] {
		// The old watch may have seen it move on since, to a partition that is now lost.
		if s.read.filter.matches(want.partition) && m.cache[name] < want.version &&
			(m.cache[name] > 0 || before[name] <= readAt) {
			t.Fatalf("%s is cached at version %d, behind the read's %d", name, m.cache[name], want.version)
		}
	}
}

func TestMergerKeepsACacheRightThroughChangesOfFilter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{states: []map[string]stored{nil, {}}, cache: map[string]int{}, known: map[int]int{}, watchAt: 1}
		m.merger = newMerger(testLabels)
		m.merger.filter, m.merger.version = filter{sharded: true}, "1"
		if rapid.Bool().Draw(t, "whole") {
			m.merger.filter = filter{sharded: true, whole: true, total: 3}
		}
		partitions := func(t *rapid.T, name string) (set v1alpha1.PartitionSet) {
			for p := range 3 {
				if rapid.Bool().Draw(t, name) {
					set.Insert(p)
				}
			}
			return set
		}
		for range 60 {
			switch action := rapid.IntRange(0, 5).Draw(t, "action"); {
			case action < 2:
				state, name := maps.Clone(m.states[m.latest()]), rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
				if p := rapid.IntRange(-1, 2).Draw(t, "partition"); p < 0 {
					delete(state, name)
				} else {
					state[name] = stored{p, len(m.states)}
				}
				m.states = append(m.states, state)
			case action < 4 && m.watchAt < m.latest():
				m.deliver(t)
			case m.prepared != nil:
				m.commit(t)
			default:
				next := m.merger.filter
				next.partitions = partitions(t, "held")
				gain := next.partitions.Difference(m.merger.filter.partitions).
					Union(partitions(t, "regranted").Intersection(next.partitions))
				m.prepared = (&filterChange{next: next})
				if !gain.IsEmpty() {
					for next.whole && m.watchAt < m.latest() {
						m.deliver(t) // A whole store catches up through its watch first.
					}
					m.prepared.read = m.list(filter{sharded: true, partitions: gain})
				}
			}
		}
		for m.watchAt < m.latest() {
			m.deliver(t)
		}
		want := map[string]int{}
		for name, s := range m.states[m.latest()] {
			if m.merger.filter.matches(s.partition) {
				want[name] = s.version
			}
		}
		if !maps.Equal(m.cache, want) {
			t.Fatalf("the cache is %v, want %v", m.cache, want)
		}
		left := maps.Clone(m.merger.counts)
		for name := range want {
			left[m.states[m.latest()][name].partition]--
		}
		for partition, count := range left {
			if count != 0 {
				t.Fatalf("the count of partition %d is off by %d", partition, count)
			}
		}
	})
}

// In each case the merger holds partition 0 with the object "a" at version 5, and has watched up to
// version 10. It then gains partition 1 from a list at version 20, and the watch replays an event.
func TestEventsAfterAGain(t *testing.T) {
	for name, c := range map[string]struct {
		listed, replayed client.Object
		event, want      watch.EventType // want is empty if the event is dropped
	}{
		"a change in the kept partition":   {nil, stored{partition: 0}.object("a", 15), watch.Modified, watch.Modified},
		"a deletion in the kept partition": {nil, stored{partition: 0}.object("a", 15), watch.Deleted, watch.Deleted},
		"an older version than the listed": {
			stored{partition: 1}.object("b", 18), stored{partition: 1}.object("b", 15), watch.Modified, "",
		},
		"the listed version": {
			stored{partition: 1}.object("b", 18), stored{partition: 1}.object("b", 18), watch.Modified, "",
		},
		"a deletion before the listed one": {
			stored{partition: 1}.object("b", 18), stored{partition: 1}.object("b", 15), watch.Deleted, "",
		},
		"a version after the list": {
			stored{partition: 1}.object("b", 18), stored{partition: 1}.object("b", 21), watch.Modified, watch.Modified,
		},
		"an object that was gone by the list": {nil, stored{partition: 1}.object("b", 15), watch.Added, ""},
		"a kept object that moved and left":   {nil, stored{partition: 1}.object("a", 15), watch.Modified, watch.Deleted},
	} {
		m := newMerger(testLabels)
		m.version = "10"
		m.put(types.NamespacedName{Name: "a"}, Entry{Version: "5"})
		both := filter{sharded: true, partitions: v1alpha1.FirstPartitions(2)}
		read := &listing{
			filter: filter{sharded: true, partitions: both.partitions.Difference(v1alpha1.FirstPartitions(1))}, version: "20",
		}
		if c.listed != nil {
			read.items = []client.Object{c.listed}
		}
		if d := m.setFilter(both, read); m.version != "10" || len(d.lost)+len(d.gone) > 0 ||
			len(d.changed) != len(read.items) {
			t.Errorf("%s: the watch resumes at %s after %+v, want 10 and only the listed object", name, m.version, d)
		}
		got, pass := m.mergeEvent(c.event, c.replayed)
		if pass != (c.want != "") || (pass && got != c.want) {
			t.Errorf("%s: got %q and passed on: %t, want %q", name, got, pass, c.want)
		}
	}
}
