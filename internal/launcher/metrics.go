package launcher

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics serves the launcher's own. Those that a member on the library has too have the same names.
func (l *Launcher) Metrics() http.Handler {
	registry, ring := prometheus.NewRegistry(), prometheus.Labels{"ring": l.opts.Member.Ring}
	gauge := func(name, help string, read func() int) {
		opts := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: ring}
		registry.MustRegister(prometheus.NewGaugeFunc(opts, func() float64 { return float64(read()) }))
	}
	counter := func(name, help string, read func() int64) {
		opts := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: ring}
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
	gauge("signet_member_ready", "1 while the member could serve a share.", func() int { return oneIf(l.Ready() == nil) })
	gauge("signet_member_partitions", "The partitions that the member works on.",
		ofChild(func(r *run) int { return r.share.Len() }))
	gauge("signet_launcher_waiting_for_idle", "1 while a move waits for the child's reconciles.",
		ofChild(func(r *run) int { return oneIf(!r.awaitingIdle.IsZero()) }))
	counter("signet_member_leases_lost_total", "Leases that ran out or were taken away.", l.member.LeasesLost.Load)
	counter("signet_launcher_child_starts_total", "Starts of the child.", l.starts.Load)
	counter("signet_launcher_child_failures_total", "Children that crashed, hung or could not start.", l.failures.Load)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
