// Package metrics declares the server's metrics. None has a label per object.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	factory = promauto.With(metrics.Registry)
	perRing []*prometheus.MetricVec
)

// Every replica reports these.
var (
	Admissions = counter("admission_requests_total",
		"Admission requests, by outcome: stamped, unchanged, deferred or error.", "operation", "outcome")
	AdmissionSeconds = histogram("admission_duration_seconds", "Time taken to answer an admission request.",
		prometheus.ExponentialBuckets(0.0001, 3, 10))
	ExpressionFailures = counter("expression_failures_total", "Expressions that failed on an object at admission.")
	DeletionsWaiting   = gauge("deletions_waiting",
		"Deleted owners that this replica holds until their dependents are gone.")
	DeletionTimeouts = counter("deletion_timeouts_total", "Owners released at their timeout with dependents left.")

	CertificateExpiry = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "signet_certificate_expiry_timestamp_seconds", Help: "When the serving certificate and the CA expire.",
	}, []string{"certificate"})
	BuildInfo = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "signet_build_info", Help: "Always 1, labelled with the server's version.",
	}, []string{"version"})
)

// Only the leader reports these.
var (
	RingReachable     = gauge("ring_reachable", "Whether the API server reached the Ring's webhook at the last probe.")
	MembersNotServing = gauge("ring_members_not_serving",
		"Members that report a problem, leave partitions unserved, cannot be fenced, or whose Leases cannot be read.")
	RingReady          = gauge("ring_ready", "Whether the Ring's Ready condition is true.")
	ProvisioningPasses = counter("provisioning_passes_total",
		"Passes over a webhook configuration, by outcome: unchanged, applied or error.", "outcome")
	Members              = gauge("ring_members", "Members in the Ring's table.")
	UnassignedPartitions = gauge("ring_unassigned_partitions", "Partitions that no member may act on.")
	UnservedPartitions   = gauge("ring_unserved_partitions",
		"Partitions that have no holder, or whose holder is not working on them.")
	Partitions    = gauge("ring_partitions", "The Ring's partitions, with those of pinned keys.")
	MembersNeeded = gauge("ring_members_needed",
		"Members outside the pools that would be 70% busy, backlog included.")
	Imbalance = gauge("ring_imbalance_ratio",
		"The fullest member's load over the mean: objects on a Ring that balances by them, and otherwise work.")
	BalanceMoves    = counter("balance_moves_total", "Partitions moved to even out objects or work.")
	HandoverSeconds = histogram("handover_duration_seconds",
		"Time from a partition losing its holder until all have one again.", prometheus.ExponentialBuckets(0.01, 3, 10))
	Fences = counter("fences_total",
		"Members fenced because their Lease stood still or their container died.")
	Quarantined      = gauge("ring_quarantined", "Objects and partitions that are in quarantine.")
	BackfillWaiting  = gauge("backfill_waiting_objects", "Objects known to wait for a change of their stamps.")
	BackfillOldest   = gauge("backfill_oldest_waiting_seconds", "How long the oldest of those objects has waited.")
	ContestedObjects = gauge("contested_objects", "Objects on which another writer keeps undoing the server's writes.")
	Failures         = gauge("ring_failures",
		"Objects that the server keeps failing to patch, report on or release, and its lists and watches that keep failing.")
	BackfillWrites = counter("backfill_writes_total", "Objects patched by the backfill.")
)

// Forget deletes every series that has a Ring's name as a label.
func Forget(ring string) {
	tables.byRing.Delete(ring)
	for _, vec := range perRing {
		vec.DeletePartialMatch(prometheus.Labels{"ring": ring})
	}
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	vec := factory.NewCounterVec(prometheus.CounterOpts{Namespace: "signet", Name: name, Help: help},
		append([]string{"ring"}, labels...))
	perRing = append(perRing, vec.MetricVec)
	return vec
}

func gauge(name, help string) *prometheus.GaugeVec {
	vec := factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: "signet", Name: name, Help: help}, []string{"ring"})
	perRing = append(perRing, vec.MetricVec)
	return vec
}

func histogram(name, help string, buckets []float64) *prometheus.HistogramVec {
	vec := factory.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: "signet", Name: name, Help: help, Buckets: buckets,
	}, []string{"ring"})
	perRing = append(perRing, vec.MetricVec)
	return vec
}

// AdmissionOverloads is reported by every replica.
var AdmissionOverloads = counter("admission_overloads_total",
	"Admission requests answered with HTTP 503, because they were over the webhook's memory budget.")
