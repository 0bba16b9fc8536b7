// Package metrics declares the server's metrics. None has a label per object.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/signet-k8s/signet/internal/metrics/catalog"
)

var (
	factory = promauto.With(metrics.Registry)
	perRing []*prometheus.MetricVec

	everyReplica = group{catalog.EveryServer}
	leader       = group{catalog.LeadingServer}
)

// Every replica reports these.
var (
	Admissions = everyReplica.counter("admission_requests_total",
		"Admission requests. The outcome is stamped, unchanged, deferred (left to the backfill) or error.",
		"operation", "outcome")
	AdmissionSeconds = everyReplica.histogram("admission_duration_seconds", "Time taken to answer an admission request.",
		prometheus.ExponentialBuckets(0.0001, 3, 10))
	AdmissionOverloads = everyReplica.counter("admission_overloads_total",
		"Admission requests answered with HTTP 503, because they were over the webhook's memory budget.")
	ExpressionFailures = everyReplica.counter("expression_failures_total",
		"Expressions that failed on an object at admission. Absent until the first failure.")
	DeletionsWaiting = everyReplica.gauge("deletions_waiting",
		"Deleted owners on a Builtin ring that this replica holds until their dependents are gone.")
	DeletionTimeouts = everyReplica.counter("deletion_timeouts_total",
		"Deleted owners that were let go at their timeout, with dependents left.")

	CertificateExpiry = newGauge(everyReplica.Declare(catalog.Gauge, "certificate_expiry_timestamp_seconds",
		"When a certificate expires. The certificate is serving or ca.", "certificate"))
	BuildInfo = newGauge(everyReplica.Declare(catalog.Gauge, "build_info",
		"Always 1, labelled with the server's version.", "version"))
)

// Only the leader reports these.
var (
	RingReady     = leader.gauge("ring_ready", "1 while the Ring's Ready condition is true.")
	RingReachable = leader.gauge("ring_reachable", "1 if the API server reached the Ring's webhook at the last probe. "+
		"Absent while the Ring has no webhook, or the probe cannot tell.")
	MembersNotServing = leader.gauge("ring_members_not_serving",
		"Members that report a problem, leave partitions unserved, cannot be fenced, or whose Leases cannot be read.")
	ProvisioningPasses = leader.counter("provisioning_passes_total",
		"Reconciles of the Ring's webhook configuration. The outcome is unchanged, applied or error.", "outcome")
	Members              = leader.gauge("ring_members", "Members in the Ring's partition table.")
	UnassignedPartitions = leader.gauge("ring_unassigned_partitions", "Partitions that have no holder.")
	UnservedPartitions   = leader.gauge("ring_unserved_partitions",
		"Partitions that have no holder, or whose holder is not working on them.")
	Partitions    = leader.gauge("ring_partitions", "The Ring's partitions, including those of pinned keys.")
	MembersNeeded = leader.gauge("ring_members_needed", "How many members outside the pools would be 70% busy, "+
		"backlog included. It is meant for an autoscaler. Absent while no member reports its load.")
	Imbalance = leader.gauge("ring_imbalance_ratio", "The busiest member's load divided by the mean of its pool, "+
		"allowing for weights. Load is objects on a Ring that balances by them, and otherwise work. "+
		"Absent while no load is known. On a nearly idle Ring it is mostly chance.")
	BalanceMoves    = leader.counter("balance_moves_total", "Partitions moved to even out objects or work.")
	HandoverSeconds = leader.histogram("handover_duration_seconds", "Time from a partition losing its holder until "+
		"all have one again. It leaves out the wait for a dead member's Lease to run out.",
		prometheus.ExponentialBuckets(0.01, 3, 10))
	Fences = leader.counter("fences_total",
		"Members whose Lease the server ended, because they stopped renewing it or their container died.")
	Quarantined     = leader.gauge("ring_quarantined", "Objects and partitions that are in quarantine.")
	BackfillWaiting = leader.gauge("backfill_waiting_objects", "Objects known to wait for a change of their stamps.")
	BackfillOldest  = leader.gauge("backfill_oldest_waiting_seconds",
		"The longest that any object has been waiting for a change of its stamps.")
	ContestedObjects = leader.gauge("contested_objects",
		"Objects on which another writer keeps undoing the server's writes.")
	Failures = leader.gauge("ring_failures",
		"Objects that the server keeps failing to patch, report on or release, and its lists and watches that keep failing.")
	BackfillWrites = leader.counter("backfill_writes_total", "Objects patched by the backfill.")
)

// Forget deletes every series that has a Ring's name as a label.
func Forget(ring string) {
	tables.byRing.Delete(ring)
	for _, vec := range perRing {
		vec.DeletePartialMatch(prometheus.Labels{"ring": ring})
	}
}

// group declares and registers metrics that have the label ring.
type group struct{ *catalog.Group }

func (g group) counter(name, help string, labels ...string) *prometheus.CounterVec {
	m := g.Declare(catalog.Counter, name, help, append([]string{"ring"}, labels...)...)
	vec := factory.NewCounterVec(prometheus.CounterOpts{Name: m.Name, Help: m.Help}, m.Labels)
	perRing = append(perRing, vec.MetricVec)
	return vec
}

func (g group) gauge(name, help string) *prometheus.GaugeVec {
	vec := newGauge(g.Declare(catalog.Gauge, name, help, "ring"))
	perRing = append(perRing, vec.MetricVec)
	return vec
}

func (g group) histogram(name, help string, buckets []float64) *prometheus.HistogramVec {
	m := g.Declare(catalog.Histogram, name, help, "ring")
	vec := factory.NewHistogramVec(prometheus.HistogramOpts{Name: m.Name, Help: m.Help, Buckets: buckets}, m.Labels)
	perRing = append(perRing, vec.MetricVec)
	return vec
}

// gaugeDesc declares a gauge that a collector of this package reports.
func (g group) gaugeDesc(name, help string, labels ...string) *prometheus.Desc {
	m := g.Declare(catalog.Gauge, name, help, append([]string{"ring"}, labels...)...)
	return prometheus.NewDesc(m.Name, m.Help, m.Labels, nil)
}

func newGauge(m catalog.Metric) *prometheus.GaugeVec {
	return factory.NewGaugeVec(prometheus.GaugeOpts{Name: m.Name, Help: m.Help}, m.Labels)
}
