package install

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// TestKustomize follows one installation from the first apply to its removal.
func TestKustomize(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.Namespace, nil)
	for _, dir := range []string{"default", "monitoring", "networkpolicy"} {
		if out := s.kubectl(t, "apply", "-k", testbed.Path("config/"+dir)); strings.Contains(out, "Warning") {
			t.Errorf("config/%s drew a warning:\n%s", dir, out)
		}
	}
	s.kubectl(t, "wait", "--for=condition=Established", "--timeout=60s", "crd/rings.signet.dev")
	t.Run("the Pod is restricted", s.checkPodSecurity)
	t.Run("Rings do not wait for the server", func(t *testing.T) {
		_, err := s.Kubectl(t.Context(), ringYAML("early", "resources: [{resource: configmaps, keyExpression: 'not CEL'}]"),
			"apply", "-f", "-")
		testbed.Must(t, err)
	})

	pods := s.startPods(t, serverBinary(t))
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"shop": s.runShop, "members": s.runMembers, "validation": s.checkValidation, "metrics": s.checkMetrics,
		"rights":       s.checkRights,
		"flow control": s.checkFlowControl,
	} {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
	requireNoRefusals(t, pods...)
	t.Run("outage and removal", s.checkRemoval)
}

func (s *site) checkPodSecurity(t *testing.T) {
	template := get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Template
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "server", Labels: template.Labels}, Spec: template.Spec,
	}
	testbed.Must(t, s.Client.Create(t.Context(), pod.DeepCopy(), client.DryRunAll))
	pod.Spec.SecurityContext.RunAsNonRoot = nil
	if err := s.Client.Create(t.Context(), pod, client.DryRunAll); err == nil ||
		!strings.Contains(err.Error(), `violates PodSecurity "restricted`) {
		t.Errorf("the namespace does not enforce the restricted level: %v", err)
	}
}

// checkRights asks about resources that no sample grants.
func (s *site) checkRights(t *testing.T) {
	for _, request := range []string{
		"list pods -A", "create rings", "delete rings", "create leases -n kube-system",
		"update validatingwebhookconfigurations", "create clusterrolebindings", "patch namespaces",
	} {
		args := append([]string{
			"auth", "can-i", "--as=system:serviceaccount:signet-system:signet-server",
		}, strings.Fields(request)...)
		if out, _ := s.Kubectl(t.Context(), "", args...); !strings.HasPrefix(out, "no") {
			t.Errorf("may the server %s? %s", request, out)
		}
	}
}

// checkRemoval takes the way out that docs/operations.md gives for a server that will not come back.
func (s *site) checkRemoval(t *testing.T) {
	s.kubectl(t, "delete", "rings", "--all", "--timeout=60s")
	scope := s.NewScope(t)
	scope.StartRing("{failurePolicy: Fail, resources: [{resource: configmaps}]}")
	for _, p := range s.network.pods() {
		s.network.setReady(p, false)
		p.Kill()
	}
	create := func() error {
		return s.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: scope.Meta("blocked")}, client.DryRunAll)
	}
	awaitRefusal(t, create, "failed calling webhook")

	// These are what SignetWebhookUnreachable reads.
	metrics := s.kubectl(t, "get", "--raw", "/metrics")
	for _, series := range []string{
		`apiserver_admission_webhook_fail_open_count{name="rings.signet.dev"`,
		`apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name="configmaps.signet.dev"`,
	} {
		name, _, _ := strings.Cut(series, "{")
		if !strings.Contains(metrics, series) || !strings.Contains(readFile(t, "config/monitoring/alerts.yaml"), name) {
			t.Errorf("the API server and the alerts do not both know %s", series)
		}
	}

	s.kubectl(t, "delete", "mutatingwebhookconfigurations", "-l", v1alpha1.LabelRing)
	testbed.Eventually(t, create)
	scope.Patch(scope.Ring(), `{"metadata":{"finalizers":null}}`)
	s.awaitUnguarded(t)
	s.kubectl(t, "delete", "-k", testbed.Path("config/monitoring"), "--wait=false")
	s.kubectl(t, "delete", "-k", testbed.Path("config/default"), "--wait=false")
	s.requireGone(t)
}

func TestEverySampleRingShipsWithItsClusterRole(t *testing.T) {
	for _, path := range sampleRings(t) {
		rbac := readFile(t, filepath.Join(filepath.Dir(path), "rbac.yaml"))
		if !strings.Contains(rbac, v1alpha1.LabelAggregateToServer+`: "true"`) {
			t.Errorf("%s has no ClusterRole for the server beside it", path)
		}
	}
}

func sampleRings(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob(testbed.Path("examples/*/ring*.yaml"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no sample Rings: %v", err)
	}
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, testbed.Path("."))
	}
	return paths
}

func TestTheChartsCopiesAreCurrent(t *testing.T) {
	for _, path := range []string{
		"config/crd/signet.dev_rings.yaml", "config/monitoring/alerts.yaml", "config/monitoring/dashboard.json",
	} {
		if readFile(t, path) != readFile(t, "charts/signet/files/"+filepath.Base(path)) {
			t.Errorf("the chart's copy of %s differs: run make generate", path)
		}
	}
}
