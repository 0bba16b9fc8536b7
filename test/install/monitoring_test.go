package install

import (
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	metricName = regexp.MustCompile(`\b(?:signet|leader_election)_[a-z_]+`)
	seriesName = regexp.MustCompile(`(?m)^([a-z_]+)[{ ]`)
	labelName  = regexp.MustCompile(`[{,](\w+)="`)

	familyNameAndType = regexp.MustCompile(`(?m)^# TYPE (signet_\w+ \w+)`)
)

// boundedLabels have no value for each object.
var boundedLabels = []string{
	"ring", "member", "condition", "status", "reason", "operation", "outcome", "certificate", "version", "le",
}

// matches returns the distinct texts that the last group of a pattern matches.
func matches(pattern *regexp.Regexp, text string) []string {
	found := map[string]bool{}
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found[match[len(match)-1]] = true
	}
	return slices.Sorted(maps.Keys(found))
}

func fetch(c *http.Client, url, token string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// scraper finds and reads its targets as the shipped ServiceMonitor tells Prometheus to.
// It also returns the token that Prometheus would use.
func (s *site) scraper(t *testing.T) (scrape func(token string) (string, error), token string) {
	var monitor struct {
		Spec struct {
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct {
				Port, Scheme  string
				Authorization struct{ Credentials struct{ Name, Key string } }
				TLSConfig     struct {
					ServerName string
					CA         struct{ Secret struct{ Name, Key string } }
				}
			}
		}
	}
	testbed.Must(t, yaml.Unmarshal([]byte(readFile(t, "config/monitoring/service-monitor.yaml")), &monitor))
	endpoint := monitor.Spec.Endpoints[0]
	roots, err := cert.NewPoolFromBytes(
		get(t, s, endpoint.TLSConfig.CA.Secret.Name, &corev1.Secret{}).Data[endpoint.TLSConfig.CA.Secret.Key],
	)
	testbed.Must(t, err)
	c := &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: endpoint.TLSConfig.ServerName}},
	}

	var services corev1.ServiceList
	testbed.Must(t, s.Client.List(t.Context(), &services, client.InNamespace(s.namespace),
		client.MatchingLabels(monitor.Spec.Selector.MatchLabels)))
	var targets []string
	for _, service := range services.Items {
		for _, port := range service.Spec.Ports {
			for _, p := range s.network.behind(&service) {
				if port.Name == endpoint.Port {
					targets = append(targets, endpoint.Scheme+"://"+p.ports[port.TargetPort.String()]+"/metrics")
				}
			}
		}
	}
	if len(targets) != 2 {
		t.Fatalf("the ServiceMonitor finds %v, want each replica once", targets)
	}

	// The test bed leaves out the controller that fills in a ServiceAccount's Secret.
	tokens, err := s.Run(filepath.Join(filepath.Dir(s.KubectlPath()), "kube-controller-manager"),
		"--kubeconfig="+s.Kubeconfig,
		"--secure-port=0", "--leader-elect=false", "--controllers=serviceaccount-token",
		"--service-account-private-key-file="+filepath.Join(s.Dir, "sa-signer.key"))
	testbed.Must(t, err)
	defer tokens.Kill()
	credentials := endpoint.Authorization.Credentials
	testbed.Eventually(t, func() error {
		token = string(get(t, s, credentials.Name, &corev1.Secret{}).Data[credentials.Key])
		if token == "" {
			return fmt.Errorf("the Secret %s has no %s:\n%s", credentials.Name, credentials.Key, tokens.Log())
		}
		return nil
	})
	return func(token string) (string, error) {
		first, err := fetch(c, targets[0], token)
		if err != nil {
			return "", err
		}
		second, err := fetch(c, targets[1], token)
		return first + second, err
	}, token
}

func (s *site) checkMetrics(t *testing.T) {
	scope := s.NewScope(t)
	scrape, prometheus := s.scraper(t)
	scope.Create(&corev1.ServiceAccount{ObjectMeta: scope.Meta("other")})
	other, err := s.ServiceAccount(t.Context(), scope.Name, "other")
	testbed.Must(t, err)
	for token, status := range map[string]string{"": "401 Unauthorized", other.BearerToken: "403 Forbidden"} {
		if _, err := scrape(token); err == nil || !strings.Contains(err.Error(), status) {
			t.Errorf("got %v, want %s", err, status)
		}
	}

	// An object that is there first is the backfill's, and the expression fails on every name. Balance is
	// by objects, because a member that is idle has no work to compare.
	before := &corev1.PodTemplate{
		ObjectMeta: scope.Meta("before"), Template: testbed.Deployment(scope.Meta("")).Spec.Template,
	}
	later := before.DeepCopy()
	later.Name = "later"
	scope.Create(before)
	scope.StartRing(
		"resources: [{resource: podtemplates, keyExpression: 'string(int(object.metadata.name))'}]\nplacement: {balanceBy: " +
			"Objects, interval: 1s}",
	)
	scope.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)

	wanted := matches(metricName,
		readFile(t, "config/monitoring/alerts.yaml")+readFile(t, "config/monitoring/dashboard.json"))
	var metrics string
	testbed.Eventually(t, func() (err error) {
		testbed.Must(t, s.Client.Create(t.Context(), later.DeepCopy(), client.DryRunAll))
		metrics, err = scrape(prometheus)
		if err != nil {
			return err
		}
		exported := matches(seriesName, metrics)
		if missing := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
			return slices.Contains(exported, name)
		}); len(missing) > 0 {
			return fmt.Errorf("the alerts or the dashboard name %v, which no replica exports", missing)
		}
		return nil
	})
	if leader := `leader_election_master_status{name="signet-leader"} 1`; strings.Count(metrics, leader) != 1 {
		t.Errorf("want one replica to export %s", leader)
	}
	assigned := `signet_ring_condition{condition="Assigned",reason="AllAssigned",ring="` + scope.Name +
		`",status="True"} 1`
	testbed.Eventually(t, func() error {
		both, err := scrape(prometheus)
		if err == nil && strings.Count(both, assigned) != 2 {
			return fmt.Errorf("want each replica to export %s", assigned)
		}
		return err
	})
	docs := readFile(t, "docs/reference/metrics.md")
	for _, family := range matches(familyNameAndType, metrics) {
		name, kind, _ := strings.Cut(family, " ")
		if !strings.Contains(docs, "| `"+name+"` | "+kind+" |") {
			t.Errorf("docs/reference/metrics.md lacks the %s %s: declare it in the catalog", kind, name)
		}
	}
	for line := range strings.Lines(metrics) {
		for _, label := range matches(labelName, line) {
			if strings.HasPrefix(line, "signet_") &&
				!slices.Contains(boundedLabels, label) {
				t.Errorf("the label %s may have a value per object: %s", label, line)
			}
		}
	}
}
