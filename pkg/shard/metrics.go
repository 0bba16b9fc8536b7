package shard

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/metrics/catalog"
)

type memberMetric struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value metricReader
}

type metricReader func(*Member, inflight.Snapshot) int64

var memberMetrics = []memberMetric{
	memberGauge("ready", "1 while the member could serve a share.",
		func(m *Member, _ inflight.Snapshot) int64 { return oneIf(m.membership.Fault() == nil) }),
	memberGauge("elected", "1 while the replica works on every object, because it was elected while there was no Ring.",
		func(_ *Member, s inflight.Snapshot) int64 { return oneIf(s.Elected) }),
	memberGauge("partitions", "Partitions that the Ring's table grants the member.",
		func(_ *Member, s inflight.Snapshot) int64 { return int64(inTable(s).Len()) }),
	memberGauge("pending_partitions",
		"Granted partitions on which the member has yet to begin work, because its caches lack them.",
		func(_ *Member, s inflight.Snapshot) int64 {
			return int64(inTable(s).Intersection(s.Pending.Partitions).Len())
		}),
	memberGauge("running_work", "Guarded reconciles, goroutines of shard.Go and answers to drains that are running.",
		func(_ *Member, s inflight.Snapshot) int64 { return int64(s.Running) }),
	memberCounter("reconciles_total", "Calls of guarded reconcilers that have returned.",
		func(m *Member, _ inflight.Snapshot) int64 { return m.reconciles.returned.Load() }),
	memberCounter("reconcile_errors_total", "Calls of guarded reconcilers that have returned an error or panicked.",
		func(m *Member, _ inflight.Snapshot) int64 { return m.reconciles.failed.Load() }),
	memberCounter("partitions_gained_total", "Partitions that the member has been granted.",
		func(m *Member, _ inflight.Snapshot) int64 { return m.moves.gained.Load() }),
	memberCounter("partitions_lost_total", "Partitions that the member has given up or lost.",
		func(m *Member, _ inflight.Snapshot) int64 { return m.moves.lost.Load() }),
	memberCounter("leases_lost_total",
		"Leases of the member that ran out, or that the server ended. Each loss cancels all of the member's work.",
		func(m *Member, _ inflight.Snapshot) int64 { return m.membership.LeasesLost.Load() }),
	memberCounter("whole_caches_total",
		"Resources of the Ring that the member has had to cache whole, because the program reads beyond its share.",
		func(m *Member, _ inflight.Snapshot) int64 { return m.wholeCaches.Load() }),
	memberCounter("unguarded_requests_total", "Reads and writes of the Ring's resources by a controller that lacks "+
		"shard.Guard. The log names the controller. It should stay 0.",
		func(m *Member, _ inflight.Snapshot) int64 { return m.unguarded.requests.Load() }),
}

func memberGauge(name, help string, value metricReader) memberMetric {
	return memberMetric{memberDesc(catalog.Gauge, name, help), prometheus.GaugeValue, value}
}

func memberCounter(name, help string, value metricReader) memberMetric {
	return memberMetric{memberDesc(catalog.Counter, name, help), prometheus.CounterValue, value}
}

func memberDesc(kind catalog.Type, name, help string) *prometheus.Desc {
	m := catalog.Library.Declare(kind, "member_"+name, help, "ring")
	return prometheus.NewDesc(m.Name, m.Help, m.Labels, nil)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func inTable(s inflight.Snapshot) v1alpha1.PartitionSet {
	if s.Elected {
		return v1alpha1.PartitionSet{}
	}
	return s.Granted
}

// collector reports on the members that are running. Those of one Ring are added up.
type collector struct{ members sync.Map }

var registeredCollector = sync.OnceValue(func() *collector {
	c := &collector{}
	metrics.Registry.MustRegister(c)
	return c
})

func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range memberMetrics {
		out <- metric.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, metric := range memberMetrics {
		byRing := map[string]int64{}
		for key := range c.members.Range {
			m := key.(*Member)
			byRing[m.ring] += metric.value(m, m.membership.Tracker.Snapshot())
		}
		for ring, value := range byRing {
			out <- prometheus.MustNewConstMetric(metric.desc, metric.kind, float64(value), ring)
		}
	}
}

type moveCounts struct{ gained, lost atomic.Int64 }

// reconcileCounts are evidence of work. controller-runtime's own counts include the requests that a guard turns away.
type reconcileCounts struct {
	returned, failed atomic.Int64
	recent           activity.Recorder
	// canary is the one of [Member.sendCanaries] that has yet to end, if any.
	canary atomic.Pointer[inflight.Key]
	// failedCanaries says when each last failed.
	failedCanaries syncmap.Map[inflight.Key, time.Time]
}

func (c *reconcileCounts) add(work inflight.Work, failed bool) {
	c.returned.Add(1)
	c.failed.Add(oneIf(failed))
	c.recent.AddIn(time.Now(), work.Partition, failed)
	if canary := c.canary.Load(); canary != nil && *canary == work.Key && c.canary.CompareAndSwap(canary, nil) {
		c.recent.AddCanary(failed)
		if failed {
			c.failedCanaries.Set(work.Key, time.Now())
		}
	}
}

// exportMetrics reports on the member until stop is called.
func (m *Member) exportMetrics() (stop func()) {
	registeredCollector().members.Store(m, nil)
	ctx, cancel := context.WithCancel(context.Background())
	var counting sync.WaitGroup
	counting.Go(func() {
		var before v1alpha1.PartitionSet
		m.membership.Tracker.Await(ctx, func(s inflight.Snapshot) bool {
			now := inTable(s)
			m.moves.gained.Add(int64(now.Difference(before).Len()))
			m.moves.lost.Add(int64(before.Difference(now).Len()))
			before = now
			return false
		})
	})
	return func() {
		cancel()
		counting.Wait()
		registeredCollector().members.Delete(m)
	}
}
