package shard

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

// reportLoad returns the member's load as its Lease has it.
func (m *Member) reportLoad(state inflight.Snapshot) string {
	// With the interval as the window, the reports that successive rounds use follow on from each other, within a renewal.
	measure, window := placement.BalanceOf(state.Ring)
	report, counts, largest := m.meter.Read(state.Granted.Difference(state.Pending.Partitions), window), m.cache.Count(), 0
	for p, amount := range report.Partitions {
		report.Partitions[p] = amount.Add(load.Amount{Objects: counts[p]})
		if counts[p] > counts[largest] {
			largest = p
		}
	}
	for g := range m.guards.Range {
		g := g.(*guard)
		report.Demand = max(report.Demand, g.demand.read(window, g.backlog.len()))
	}
	switch measure {
	case v1alpha1.BalanceByPartitions:
		report.Samples = nil
	case v1alpha1.BalanceByObjects:
		report.Samples = map[int][]string{}
		for _, key := range m.cache.Sample(largest, load.Samples) {
			report.Samples[largest] = append(report.Samples[largest], load.Sample(key.Kind, key.NamespacedName))
		}
	}
	return report.Encode(measure)
}

// reportActivity returns how the member's reconciles are going, as its Lease has it.
func (m *Member) reportActivity() string {
	queued, seesAny := 0, false
	for g := range m.guards.Range {
		g := g.(*guard)
		queued += g.queued()
		seesAny = seesAny || g.demand.workers.Load() != nil
	}
	if queued == 0 && !seesAny {
		queued = activity.Unseen
	}
	key, began := m.membership.Tracker.Oldest()
	oldest := activity.Running{Object: load.Sample(key.Kind, key.NamespacedName), Since: began}
	return m.reconciles.recent.Encode(time.Now(), queued, oldest)
}

// demand measures how much of one controller's capacity its work calls for.
type demand struct {
	mu           sync.Mutex
	busy, passes load.Rate
	// workers is nil unless the controller is controller-runtime's. The most passes at once then stand in for its count.
	workers atomic.Pointer[workers]
	peak    int
}

func (d *demand) begin() (end func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.peak = max(d.peak, d.busy.Run(1, time.Now()))
	d.passes.Add(1)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.busy.Run(-1, time.Now())
	}
}

// queued is 0 for a queue that the member cannot see.
func (d *demand) queued() int {
	if w := d.workers.Load(); w != nil {
		return int(w.queued.Load())
	}
	return 0
}

// othersWait reports whether some reconciles take all workers, while requests for other objects wait. The queue also
// counts a request for an object that has changed during its own reconcile.
func (g *guard) othersWait(running []*reconciling) bool {
	queued := g.demand.queued()
	for _, r := range running {
		if seen, _, _ := g.locate(r.Key); seen.Version != r.version {
			queued--
		}
	}
	w := g.demand.workers.Load()
	return w != nil && w.count > 0 && len(running) >= w.count && queued > 0
}

// queued counts only the gained objects of a queue that the member cannot see.
func (g *guard) queued() int {
	if g.demand.workers.Load() == nil {
		return g.backlog.len()
	}
	return g.demand.queued()
}

// read returns the demand, where 1 is all of the capacity. gained is how much of the queue a move has caused.
func (d *demand) read(window time.Duration, gained int) float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	busy, passes := d.busy.Read(now, window), d.passes.Read(now, window)
	w := d.workers.Load()
	if w == nil {
		return busy / float64(max(d.peak, 1))
	}
	busy += load.Backlog(float64(max(d.queued()-gained, 0)), busy, passes, window)
	return busy / float64(max(w.count, d.peak))
}

// workers are what a guard needs to know of its controller. They reach it in the context of each reconcile, because
// a reconciler is wrapped before its controller exists.
type workers struct {
	count  int
	queued atomic.Int64
	// guard is the one that the controller has called, if any.
	guard atomic.Pointer[guard]
}

type workersKey struct{}

// withWorkers returns the context under which to run a runnable that may be a controller.
func withWorkers(ctx context.Context, runnable manager.Runnable) (context.Context, error) {
	c, ok := runnable.(controller.Controller)
	if !ok {
		return ctx, nil
	}
	w := &workers{}
	// The fields are exported, but their type is internal to controller-runtime.
	if fields := reflect.Indirect(reflect.ValueOf(c)); fields.Kind() == reflect.Struct {
		if count := fields.FieldByName("MaxConcurrentReconciles"); count.CanInt() {
			w.count = int(count.Int())
		}
		w.takeTurns(fields.FieldByName("NewQueue"))
	}
	return context.WithValue(ctx, workersKey{}, w), c.Watch(w)
}

// Start makes workers a source with no events, which is how a controller gives out its queue.
func (w *workers) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	// A renewal must not ask the queue itself. In controller-runtime v0.23 and v0.24, a stopped one can keep its lock for
	// ever.
	go wait.UntilWithContext(ctx, func(context.Context) { w.queued.Store(int64(queue.Len())) }, time.Second)
	return nil
}

// String names the source in the controller's log.
func (*workers) String() string { return "Signet's measure of load" }
