package install

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/test/testbed"
)

// alertCases are promtool's test files.
var alertCases = []string{"test/install/testdata/alerts_test.yaml", "test/install/testdata/conditions_test.yaml"}

type alertRule struct {
	Alert, Expr         string
	Labels, Annotations map[string]string
}

func alertRules(t *testing.T) []alertRule {
	var file struct {
		Spec struct{ Groups []struct{ Rules []alertRule } }
	}
	testbed.Must(t, yaml.Unmarshal([]byte(readFile(t, "config/monitoring/alerts.yaml")), &file))
	return file.Spec.Groups[0].Rules
}

type panel struct {
	Title, Description string
	Targets            []struct{ Expr string }
}

func dashboardPanels(t *testing.T) []panel {
	var dashboard struct{ Panels []panel }
	testbed.Must(t, json.Unmarshal([]byte(readFile(t, "config/monitoring/dashboard.json")), &dashboard))
	return dashboard.Panels
}

func TestEveryAlertHasAdviceAndATest(t *testing.T) {
	docs, cases := readFile(t, "docs/operations.md"), ""
	for _, path := range alertCases {
		cases += readFile(t, path)
	}
	for _, rule := range alertRules(t) {
		if !strings.Contains(strings.ReplaceAll(docs, "*", ""), "\n| "+rule.Alert+" | ") {
			t.Errorf("docs/operations.md has no row on %s", rule.Alert)
		}
		if !strings.Contains(cases, `alertname="`+rule.Alert+`"`) {
			t.Errorf("no case in %v fires %s", alertCases, rule.Alert)
		}
	}
}

func TestEveryConditionHasAnAlert(t *testing.T) {
	conditions := matches(regexp.MustCompile(`\tCondition\w+ += "(\w+)"`), readFile(t, "api/v1alpha1/status.go"))
	if len(conditions) == 0 {
		t.Fatal("found no conditions")
	}
	rules := alertRules(t)
	for _, condition := range conditions {
		if !slices.ContainsFunc(rules, func(rule alertRule) bool {
			return strings.Contains(rule.Expr, `signet_ring_condition{condition="`+condition+`"`)
		}) {
			t.Errorf("no alert reads the condition %s", condition)
		}
	}
}

func TestEveryAlertAboutARingNamesIt(t *testing.T) {
	aboutTheServer := []string{"SignetDown", "SignetNoLeader", "SignetWebhookUnreachable", "SignetCertificateExpiring"}
	for _, rule := range alertRules(t) {
		namesRing := strings.Contains(rule.Expr, "by (ring") &&
			strings.Contains(rule.Annotations["description"], "{{ $labels.ring }}")
		if !namesRing && !slices.Contains(aboutTheServer, rule.Alert) {
			t.Errorf("%s lacks the Ring's name", rule.Alert)
		}
	}
}

func TestEveryCriticalAlertHasAPanel(t *testing.T) {
	panels, anyMetric := dashboardPanels(t), regexp.MustCompile(`\b(?:signet|leader_election|apiserver)_[a-z_]+`)
	for _, rule := range alertRules(t) {
		metric := anyMetric.FindString(rule.Expr)
		shows := func(p panel) bool {
			return strings.Contains(p.Description, rule.Alert) &&
				slices.ContainsFunc(p.Targets, func(q struct{ Expr string }) bool { return strings.Contains(q.Expr, metric) })
		}
		if rule.Labels["severity"] == "critical" && !slices.ContainsFunc(panels, shows) {
			t.Errorf("no panel names %s in its description and queries %s", rule.Alert, metric)
		}
	}
}
