// Package catalog lists the metrics of every program, for the generated reference. A Prometheus registry cannot serve
// for that, because it shows a metric's type only once the metric has a value.
package catalog

import "slices"

// Type is a metric's type, as the exposition format spells it.
type Type string

// The types of Signet's metrics.
const (
	Counter   Type = "counter"
	Gauge     Type = "gauge"
	Histogram Type = "histogram"
)

// Metric describes one metric.
type Metric struct {
	Type       Type
	Name, Help string
	Labels     []string
}

// Group is the metrics that one kind of process exports.
type Group struct{ metrics []Metric }

// The groups are filled by the packages that export their metrics.
var (
	EveryServer   = &Group{}
	LeadingServer = &Group{}
	Library       = &Group{}
	Launcher      = &Group{}
)

// Declare adds a metric, and returns it for a collector to be built from. It takes no lock, so call it only to
// initialize a package's variables.
func (g *Group) Declare(kind Type, name, help string, labels ...string) Metric {
	metric := Metric{Type: kind, Name: "signet_" + name, Help: help, Labels: labels}
	g.metrics = append(g.metrics, metric)
	return metric
}

// Metrics returns those that have been declared.
func (g *Group) Metrics() []Metric { return slices.Clone(g.metrics) }
