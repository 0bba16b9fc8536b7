package main

import (
	"slices"

	// These packages declare their metrics as they are initialized.
	_ "github.com/signet-k8s/signet/internal/launcher"
	_ "github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/metrics/catalog"
	_ "github.com/signet-k8s/signet/pkg/shard"
)

func metricsOf(group *catalog.Group) func(*markdown) error {
	return func(m *markdown) error {
		var rows [][]string
		for _, metric := range group.Metrics() {
			rows = append(rows, []string{code(metric.Name), string(metric.Type), code(metric.Labels...), prose(metric.Help)})
		}
		slices.SortFunc(rows, slices.Compare)
		m.table([]string{"Metric", "Type", "Labels", "Meaning"}, rows)
		return nil
	}
}
