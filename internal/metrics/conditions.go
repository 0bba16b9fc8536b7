package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// cacheTimeout keeps a cache that has yet to fill from holding up a scrape.
const cacheTimeout = time.Second

var ringCondition = everyReplica.gaugeDesc("ring_condition",
	"Always 1, for each condition that a Ring has. The label condition is its type.", "condition", "status", "reason")

// ExportConditions reports the conditions of the Rings in a cache. Every replica does, so that the alerts on them
// outlast the leader.
func ExportConditions(cache client.Reader) error {
	return metrics.Registry.Register(conditionCollector{cache})
}

type conditionCollector struct{ cache client.Reader }

func (conditionCollector) Describe(out chan<- *prometheus.Desc) { out <- ringCondition }

func (c conditionCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), cacheTimeout)
	defer cancel()
	var rings v1alpha1.RingList
	if err := c.cache.List(ctx, &rings, client.UnsafeDisableDeepCopy); err != nil {
		return // The replica is starting, and is not ready.
	}
	for _, ring := range rings.Items {
		for _, condition := range ring.Status.Conditions {
			out <- prometheus.MustNewConstMetric(ringCondition, prometheus.GaugeValue, 1,
				ring.Name, condition.Type, string(condition.Status), condition.Reason)
		}
	}
}
