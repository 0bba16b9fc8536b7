package launcher

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/signet-k8s/signet/internal/metrics/catalog"
)

const ringLabel = "ring"

var (
	readyMetric      = declare(catalog.Gauge, "member_ready", "1 while the member could serve a share.")
	partitionsMetric = declare(catalog.Gauge, "member_partitions", "Partitions that the child works on.")
	waitingMetric    = declare(catalog.Gauge, "launcher_waiting_for_idle",
		"1 while a move waits for the child's reconciles to end.")
	leasesLostMetric = declare(catalog.Counter, "member_leases_lost_total",
		"Leases of the member that ran out, or that the server ended.")
	startsMetric   = declare(catalog.Counter, "launcher_child_starts_total", "Starts of the child.")
	failuresMetric = declare(catalog.Counter, "launcher_child_failures_total",
		"Children that crashed, hung or could not start.")
)

func declare(kind catalog.Type, name, help string) catalog.Metric {
	return catalog.Launcher.Declare(kind, name, help, ringLabel)
}

// Metrics serves the launcher's own. Those that a member on the library has too have the same names.
func (l *Launcher) Metrics() http.Handler {
	registry, ring := prometheus.NewRegistry(), prometheus.Labels{ringLabel: l.opts.Member.Ring}
	gauge := func(m catalog.Metric, read func() int) {
		opts := prometheus.GaugeOpts{Name: m.Name, Help: m.Help, ConstLabels: ring}
		registry.MustRegister(prometheus.NewGaugeFunc(opts, func() float64 { return float64(read()) }))
	}
	counter := func(m catalog.Metric, read func() int64) {
		opts := prometheus.CounterOpts{Name: m.Name, Help: m.Help, ConstLabels: ring}
		registry.MustRegister(prometheus.NewCounterFunc(opts, func() float64 { return float64(read()) }))
	}
	ofChild := func(read func(*run) int) func() int {
		return func() (value int) {
			l.locked(func() {
				if child := l.situation.child; child != nil {
					value = read(child)
				}
			})
			return value
		}
	}
	gauge(readyMetric, func() int { return oneIf(l.Ready() == nil) })
	gauge(partitionsMetric, ofChild(func(r *run) int { return r.share.Len() }))
	gauge(waitingMetric, ofChild(func(r *run) int { return oneIf(!r.awaitingIdle.IsZero()) }))
	counter(leasesLostMetric, l.member.LeasesLost.Load)
	counter(startsMetric, l.starts.Load)
	counter(failuresMetric, l.failures.Load)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
