package load

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// longestWarmUp limits how long a gained partition is measured before it is reported.
const longestWarmUp = 5 * time.Second

// Meter measures the time spent on each partition. The zero value is ready for use.
type Meter struct {
	mu         sync.Mutex
	partitions map[int]*metered
	// samples are objects of the busiest partition. sampled is the busy time that they were drawn from.
	busiest int
	samples [Samples]string
	sampled float64
}

type metered struct {
	busy  Rate
	since time.Time
}

// Begin starts timing work in a partition. name is called only if the object is drawn as a sample.
func (m *Meter) Begin(partition int, name func() string) (end func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, began := m.partitions[partition], time.Now()
	if p == nil {
		return func() {} // The time just after a gain is mostly the gain's own doing.
	}
	p.busy.Run(1, began)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		now := time.Now()
		p.busy.Run(-1, now)
		if partition != m.busiest {
			return
		}
		took := now.Sub(began).Seconds()
		m.sampled += took
		for i := range m.samples {
			if rand.Float64()*m.sampled < took {
				m.samples[i] = name()
			}
		}
	}
}

// Read returns the load of those held partitions that have been measured for long enough, without their objects. It
// starts measuring the others, and forgets the partitions that are not held.
func (m *Meter) Read(held v1alpha1.PartitionSet, window time.Duration) *Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, kept := time.Now(), make(map[int]*metered, held.Len())
	report, busiest, most := &Report{Partitions: make(map[int]Amount, held.Len())}, -1, 0.0
	for partition := range held.All() {
		p := m.partitions[partition]
		if p == nil {
			p = &metered{since: now}
		}
		kept[partition] = p
		if busy := p.busy.Read(now, window); now.Sub(p.since) >= min(window, longestWarmUp) {
			report.Partitions[partition] = (Amount{Busy: int64(busy * Worker)})
			if busy > most {
				busiest, most = partition, busy
			}
		}
	}
	m.partitions = kept
	if busiest != m.busiest {
		m.busiest, m.samples, m.sampled = busiest, [Samples]string{}, 0
	}
	// Old samples give way to new ones as fast as the average forgets them.
	m.sampled = min(m.sampled, most*window.Seconds())
	if !slices.Contains(m.samples[:], "") {
		report.Samples = map[int][]string{busiest: slices.Clone(m.samples[:])}
	}
	return report
}
