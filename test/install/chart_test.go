//go:build install

package install

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"

	"github.com/signet-k8s/signet/test/testbed"
)

var (
	chart      = testbed.Path("charts/signet")
	everything = "--set=networkPolicy.enabled=true,monitoring.serviceMonitor.enabled=true," +
		"monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true"
)

func render(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return command("", nil, "helm", append([]string{"template", "signet", chart, "--kube-version=1.34.0"}, args...)...)
}

func (s *site) helm(t *testing.T, args ...string) {
	t.Helper()
	_, err := s.tryHelm(args...)
	testbed.Must(t, err)
}

func (s *site) tryHelm(args ...string) (string, error) {
	return command("", []string{"KUBECONFIG=" + s.Kubeconfig}, "helm", append(args, "--namespace="+s.namespace)...)
}

func kubectlPath(t *testing.T) string {
	t.Helper()
	dir, err := command("", nil, testbed.Path("hack/controlplane.sh"))
	testbed.Must(t, err)
	return filepath.Join(strings.TrimSpace(dir), "kubectl")
}

func TestChartAgreesWithKustomize(t *testing.T) {
	t.Parallel()
	_, err := command("", nil, "helm", "lint", "--strict", chart, everything)
	testbed.Must(t, err)

	for values, dirs := range map[string][]string{
		"--set=": {"default"}, everything: {"default", "monitoring", "networkpolicy"},
	} {
		var manifest string
		for _, dir := range dirs {
			out, err := command("", nil, kubectlPath(t), "kustomize", testbed.Path("config/"+dir))
			testbed.Must(t, err)
			manifest += "---\n" + out
		}
		want := parse(t, manifest)
		delete(want, "Namespace/signet-system") // The chart has it only where it sees a cluster.

		out, err := render(t, "--namespace=signet-system", values)
		testbed.Must(t, err)
		got := parse(t, out)
		for _, obj := range got {
			for _, label := range []string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "helm.sh/chart"} {
				unstructured.RemoveNestedField(obj.Object, "metadata", "labels", label)
			}
			unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "helm.sh/resource-policy")
			if obj.GetKind() == "Deployment" {
				unstructured.RemoveNestedField(obj.Object, "metadata", "annotations")
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("config/%v (-) and the chart (+) differ:\n%s", dirs, diff)
		}
	}
}

func TestChartValues(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("a", 64)
	for _, test := range []struct{ set, present, absent string }{
		{strings.TrimPrefix(everything, "--set="), "signet-webhook.elsewhere.svc", "signet-system"},
		{"image.repository=example.com/signet,image.tag=v1", `image: "example.com/signet:v1"`, "localhost"},
		{"image.digest=" + digest, "signet@" + digest, "signet:v"},
		{"certificate.issuerRef.kind=ClusterIssuer,certificate.issuerRef.name=ours", "kind: ClusterIssuer", "signet-ca"},
		{"crds.install=false", "kind: Deployment", "kind: CustomResourceDefinition"},
		{"podDisruptionBudget.enabled=false", "kind: Deployment", "kind: PodDisruptionBudget"},
		{`podLabels.team=a,podLabels.app\.kubernetes\.io/name=mine`, "team: a", "name: mine"},
		{"resources.limits.memory=2Gi", "memory: 2Gi", "memory: 512Mi"},
		{"uninstallGuard.enabled=false", "kind: FlowSchema", "kind: ValidatingAdmissionPolicy"},
		{"flowControl.enabled=false", "kind: ValidatingAdmissionPolicy", "signet-leases"},
		{"webhook.port=10250", "--webhook-bind-address=:10250", "9443"},
		{"hostNetwork=true", "dnsPolicy: ClusterFirstWithHostNet", "maxSurge: 1"},
	} {
		out, err := render(t, "--namespace=elsewhere", "--set="+test.set)
		testbed.Must(t, err)
		if !strings.Contains(out, test.present) || strings.Contains(out, test.absent) {
			t.Errorf("with %s, want %q and no %q", test.set, test.present, test.absent)
		}
	}
	for set, message := range map[string]string{
		"replica=3":                                   "replica",
		"webhook.port=8443":                           "must all differ",
		"webhook.port=70000":                          "port",
		"hostNetwork=true,webhook.port=10250":         "the kubelet's",
		"hostNetwork=true,networkPolicy.enabled=true": "does not protect",
		"replicas=many":                               "replicas",
		"image.digest=latest":                         "digest",
		"certificate.issuerRef.kind=Issuer":           "issuerRef",
		"certificate.existingSecret=ours":             "needs certificate.caBundle",
		"certificate.existingSecret=ours,certificate.issuerRef.name=ours,certificate.caBundle=-----BEGIN " +
			"CERTIFICATE-----": "not both",
	} {
		// The command line is in the error too.
		if _, err := render(t, "--set="+set); err == nil ||
			!strings.Contains(strings.ReplaceAll(err.Error(), set, ""), message) {
			t.Errorf("with %s, got %v, want an error with %q", set, err, message)
		}
	}
}

// TestChartLifecycle installs in a namespace of the user's choice, upgrades, and uninstalls.
func TestChartLifecycle(t *testing.T) {
	t.Parallel()
	// The API server reads its client certificate when it first calls the webhook.
	dir := t.TempDir()
	kubeconfig := writeFile(t, filepath.Join(dir, "kubeconfig"), fmt.Sprintf(`
apiVersion: v1
kind: Config
users:
- name: signet-webhook.platform.svc
  user: {client-certificate: %[1]s/tls.crt, client-key: %[1]s/tls.key}
`, dir))
	s := newSite(t, "platform",
		map[string]string{"admission-control-config-file": writeFile(t, filepath.Join(dir, "admission.yaml"), fmt.Sprintf(`
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: MutatingAdmissionWebhook
  configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]s}
- name: ValidatingAdmissionWebhook
  configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]s}
`, kubeconfig))})
	s.kubectl(t, "create", "namespace", s.namespace)
	s.kubectl(t, "label", "namespace", s.namespace, "pod-security.kubernetes.io/enforce=restricted")
	s.kubectl(t, "apply", "-f", "testdata/own-certificates.yaml")
	for name, content := range get(t, s, "api-server", &corev1.Secret{}).Data {
		writeFile(t, filepath.Join(dir, name), string(content))
	}

	t.Log("Installing with the user's issuer")
	s.helm(t, "install", "signet", chart, everything, "--set=certificate.issuerRef.name=ours,replicas=1")
	s.checkPodSecurity(t)
	old := s.startPod(t, serverBinary(t))
	s.awaitValidator(t)

	t.Log("Upgrading to the user's Secret, with client certificates required")
	s.kubectl(t, "-n", s.namespace, "create", "configmap", "callers", "--from-file="+filepath.Join(dir, "ca.crt"))
	// As docs/install.md says, Helm must take the caBundle from cert-manager, whose bytes may differ from the file's.
	s.helm(t, "upgrade", "signet", chart, "--force-conflicts", "--values=testdata/values.yaml",
		"--set-file=certificate.caBundle="+filepath.Join(dir, "ca.crt"))
	if spec := get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Template.Spec; len(spec.Tolerations) != 1 ||
		spec.Affinity == nil ||
		len(spec.ImagePullSecrets) != 1 || spec.PriorityClassName != "system-cluster-critical" ||
		spec.NodeSelector["pool"] != "system" {
		t.Errorf("the scheduling values did not all reach the Pod: %+v", spec)
	}
	pods := s.startPods(t, serverBinary(t))
	s.network.setReady(old, false)
	testbed.Must(t, old.Stop())
	s.awaitValidator(t)
	s.runShop(t)
	requireNoRefusals(t, append(pods, old)...)

	roots, err := cert.NewPool(filepath.Join(dir, "ca.crt"))
	testbed.Must(t, err)
	anonymous := &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "signet-webhook.platform.svc"}},
	}
	awaitRefusal(t, func() error {
		_, err := fetch(anonymous, "https://"+pods[0].ports["webhook"]+"/validate-ring", "")
		return err
	}, "certificate required")

	t.Log("Uninstalling")
	s.helm(t, "uninstall", "signet")
	if left := s.kubectl(t, "get", "crds,validatingwebhookconfigurations,clusterroles,deployments", "-A", "-l",
		"app.kubernetes.io/name=signet", "-o",
		"name"); left != "customresourcedefinition.apiextensions.k8s.io/rings.signet.dev\n" {
		t.Errorf("want only the CRD left, got:\n%s", left)
	}
}
