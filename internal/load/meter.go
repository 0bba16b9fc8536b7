package load

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// longestWarmUp limits how long a gained partition is measured before it is reported.
const longestWarmUp = 5 * time.Second

// Rate is a moving average of an amount each second, such as busy time. It is not safe for concurrent use.
type Rate struct {
	// active operations have been counted up to counted, so that a long one does not show only at its end.
	active  int
	counted time.Time
	// pending is the amount since folded. sum and span are the earlier amounts and their seconds, both decayed.
	pending, sum, span float64
	folded             time.Time
}

// Add adds an amount.
func (r *Rate) Add(amount float64) { r.pending += amount }

// Run changes the number of operations whose time is being added, and returns that number.
func (r *Rate) Run(change int, now time.Time) int {
	r.pending += float64(r.active) * now.Sub(r.counted).Seconds()
	r.active, r.counted = r.active+change, now
	return r.active
}

// Read returns the average, in which what lies a window back counts for about a third. The first Read starts the measurement.
func (r *Rate) Read(now time.Time, window time.Duration) float64 {
	if r.Run(0, now); !r.folded.IsZero() {
		elapsed := now.Sub(r.folded).Seconds()
		decay := math.Exp(-elapsed / window.Seconds())
		r.sum, r.span = r.sum*decay+r.pending, r.span*decay+elapsed
	}
	if r.pending, r.folded = 0, now; r.span == 0 {
		return 0
	}
	return r.sum / r.span
}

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
		if p.busy.Run(-1, now); partition != m.busiest {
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
			if report.Partitions[partition] = (Amount{Busy: int64(busy * Worker)}); busy > most {
				busiest, most = partition, busy
			}
		}
	}
	if m.partitions = kept; busiest != m.busiest {
		m.busiest, m.samples, m.sampled = busiest, [Samples]string{}, 0
	}
	// Old samples give way to new ones as fast as the average forgets them.
	m.sampled = min(m.sampled, most*window.Seconds())
	if !slices.Contains(m.samples[:], "") {
		report.Samples = map[int][]string{busiest: slices.Clone(m.samples[:])}
	}
	return report
}
