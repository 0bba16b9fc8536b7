package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
)

// Member is what the leader knows of one row of a table.
type Member struct {
	Name                 string
	Partitions, Unserved int
	// Load is nil unless the member reports it.
	Load *load.Report
}

// SetMembers replaces the series of a Ring's members, so that those of a member go when it does.
func SetMembers(ring string, members []Member) { tables.byRing.Set(ring, members) }

const ifReported = " Absent if the member reports no load."

var (
	memberPartitions = memberDesc("partitions", "Partitions that the table grants the member.")
	memberUnserved   = memberDesc("unserved_partitions", "Granted partitions that the member is not working on. "+
		"That is all of them if it cannot serve, or is a shard that is down.")
	memberObjects = memberDesc("objects", "Objects in the member's partitions."+ifReported)
	memberBusy    = memberDesc("busy_workers", "Seconds that the member spends reconciling in each second."+ifReported)
	memberDemand  = memberDesc("demand_ratio",
		"How busy the member would be if it also cleared its queue within a minute. 1 is fully busy."+ifReported)

	tables = &memberCollector{}
)

func init() { metrics.Registry.MustRegister(tables) }

func memberDesc(name, help string) *prometheus.Desc {
	return leader.gaugeDesc("ring_member_"+name, help, "member")
}

type memberCollector struct{ byRing syncmap.Map[string, []Member] }

func (*memberCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{memberPartitions, memberUnserved, memberObjects, memberBusy, memberDemand} {
		out <- desc
	}
}

func (c *memberCollector) Collect(out chan<- prometheus.Metric) {
	for ring, members := range c.byRing.Select(func([]Member) bool { return true }) {
		for _, m := range members {
			send := func(desc *prometheus.Desc, value float64) {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, ring, m.Name)
			}
			send(memberPartitions, float64(m.Partitions))
			send(memberUnserved, float64(m.Unserved))
			if m.Load != nil {
				total := m.Load.Total()
				send(memberObjects, float64(total.Objects))
				send(memberBusy, float64(total.Busy)/load.Worker)
				send(memberDemand, m.Load.Demand)
			}
		}
	}
}
