//go:build install

package install

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestPromtoolPassesTheAlerts(t *testing.T) {
	t.Parallel()
	rules, err := json.Marshal(
		parse(t, readFile(t, "config/monitoring/alerts.yaml"))["PrometheusRule/signet"].Object["spec"],
	)
	testbed.Must(t, err)
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "alerts.yaml"), string(rules))
	_, err = command(dir, nil, "promtool", "check", "rules", "--lint-fatal", "alerts.yaml")
	testbed.Must(t, err)
	for _, path := range alertCases {
		cases := writeFile(t, filepath.Join(dir, filepath.Base(path)), readFile(t, path))
		_, err = command(dir, nil, "promtool", "test", "rules", cases)
		testbed.Must(t, err)
	}
}

func TestPromtoolParsesTheDashboardsQueries(t *testing.T) {
	t.Parallel()
	var rules []string
	for _, panel := range dashboardPanels(t) {
		for _, target := range panel.Targets {
			rules = append(rules, fmt.Sprintf("{record: query_%d, expr: %q}", len(rules),
				strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")))
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	path := writeFile(t, filepath.Join(t.TempDir(), "queries.yaml"),
		"groups: [{name: dashboard, rules: ["+strings.Join(rules, ", ")+"]}]")
	_, err := command("", nil, "promtool", "check", "rules", path)
	testbed.Must(t, err)
}
