//go:build install

package install

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// anyCertificate is for a release whose server is never started.
const anyCertificate = "--set=certificate.existingSecret=ours,certificate.caBundle=-----BEGIN CERTIFICATE-----"

func (s *site) helmRefuses(t *testing.T, message string, args ...string) {
	t.Helper()
	_, err := s.tryHelm(args...)
	requireRefusal(t, err, message)
}

func (s *site) requireReplicas(t *testing.T, want int32) {
	t.Helper()
	testbed.Equal(t, "replicas", *get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Replicas, want)
}

// TestChartWithoutCertManager installs as docs/install.md says, and then uninstalls in each wrong order.
func TestChartWithoutCertManager(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	s := newPlainSite(t, testbed.Namespace, nil)
	s.helmRefuses(t, "cert-manager is not installed", "install", "signet", chart)
	s.helmRefuses(t, "the Prometheus Operator is not installed", "install", "signet", chart, anyCertificate, everything)
	s.runDocumented(t, "openssl req")
	s.helmRefuses(t, "forbids hostNetwork. Run 'kubectl label", "install", "signet", chart, anyCertificate,
		"--set=hostNetwork=true")
	s.runDocumented(t, "certificate.existingSecret")
	s.checkPodSecurity(t)

	s.helm(t, "upgrade", "signet", chart, "--reuse-values",
		"--set=webhook.port=10250,metrics.port=10251,probes.port=10252")
	server := s.startPod(t, serverBinary(t))
	s.awaitValidator(t)
	s.showFirstStamp(t)
	s.checkGuard(t)

	t.Log("Uninstalling ahead of the Ring")
	installed := func() string {
		return s.kubectl(t, "get", "-A", "-l", "app.kubernetes.io/name=signet", "-o", "name",
			"validatingwebhookconfigurations,validatingadmissionpolicybindings,flowschemas,poddisruptionbudgets,services")
	}
	before := installed()
	s.helmRefuses(t, deleteRingsFirst, "uninstall", "signet")
	testbed.Equal(t, "what is installed after a refused uninstall", installed(), before)
	s.helm(t, "rollback", "signet", "2")
	s.helm(t, "upgrade", "signet", chart, "--reuse-values", "--set=uninstallGuard.enabled=false")

	t.Log("Deleting the role, the Ring, the server and the CRD with the guard off, and installing again")
	s.awaitOutput(t, "deleted", "delete", "clusterrole/signet-ring-shop")
	s.refuses(t, "\nno\n", "auth", "can-i", "patch", "configmaps",
		"--as=system:serviceaccount:signet-system:signet-server")
	s.kubectl(t, "delete", "--wait=false", "ring/shop")
	s.awaitOutput(t, `run "kubectl signet cleanup shop"`, "get", "ring/shop", "-o", "wide")
	s.network.setReady(server, false)
	testbed.Must(t, server.Stop())
	s.helm(t, "uninstall", "signet")
	s.awaitOutput(t, "deleted", "delete", "--wait=false", "crd/rings.signet.dev")
	s.helmRefuses(t, "Run 'kubectl signet cleanup --all'", "install", "signet", chart, anyCertificate)
	plugin, err := testbed.Build(t.Context(), "./cmd/kubectl-signet")
	testbed.Must(t, err)
	_, err = command("", nil, plugin, "--kubeconfig="+s.Kubeconfig, "--cache-dir="+t.TempDir(), "cleanup",
		"--all", "--yes")
	testbed.Must(t, err)
	s.requireGone(t)
	s.kubectl(t, "-n", "shop", "delete", "deployment/storefront", "--timeout=60s")
	s.runDocumented(t, "certificate.existingSecret")

	t.Log("Uninstalling with no Ring")
	s.helm(t, "uninstall", "signet")
	s.kubectl(t, "delete", "crd/rings.signet.dev")
	s.requireGone(t)
	testbed.Equal(t, "ConfigMaps left", s.kubectl(t, "-n", s.namespace, "get", "configmaps", "-o", "name"), "")
}

// TestChartOnALiveCluster checks what the chart decides by looking at the cluster.
func TestChartOnALiveCluster(t *testing.T) {
	t.Parallel()
	s := newPlainSite(t, "platform", nil)
	s.helm(t, "install", "signet", chart, "--create-namespace", anyCertificate,
		"--set=flowControl.memberNamespaces={operators}")
	s.checkPodSecurity(t)
	s.awaitFlows(t,
		flow{
			"system:serviceaccount:platform:signet-server", http.MethodPut, leasePath("platform") + "/any",
			leaseLevel, leaseLevel,
		},
		flow{"system:serviceaccount:operators:any", http.MethodPut, leasePath("operators") + "/any", leaseLevel, leaseLevel},
		flow{
			"system:serviceaccount:default:any", http.MethodPut, leasePath("operators") + "/any", "service-accounts",
			"workload-low",
		})

	s.kubectl(t, "-n", s.namespace, "scale", "deployment/signet-server", "--replicas=3")
	s.helm(t, "upgrade", "signet", chart, "--reuse-values", "--set=hostNetwork=true")
	s.requireReplicas(t, 3)
	spec := get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Template.Spec
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "server"}, Spec: spec}
	testbed.Must(t, s.Client.Create(t.Context(), pod, client.DryRunAll))
	testbed.Equal(t, "the webhook's port on the node", pod.Spec.Containers[0].Ports[0].HostPort, 9443)

	s.helm(t, "upgrade", "signet", chart, "--reuse-values", "--set=hostNetwork=false,replicas=4", "--force-conflicts")
	s.requireReplicas(t, 4)
	s.checkPodSecurity(t)
}

// TestChartUpgradesEachRelease keeps a release's values, which may lack newer ones.
func TestChartUpgradesEachRelease(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	commits := regexp.MustCompile(`(?m)^[0-9a-f]{40}$`).FindAllString(readFile(t, "hack/releases.txt"), -1)
	for i, commit := range commits {
		reuse := "--reset-then-reuse-values"
		if i == len(commits)-1 {
			reuse = "--reuse-values"
		}
		t.Run(commit[:7], func(t *testing.T) { upgradeChart(t, commit, reuse) })
	}
}

func upgradeChart(t *testing.T, commit, reuse string) {
	s := newPlainSite(t, "platform", nil)
	source, err := command("", nil, testbed.Path("hack/release-source.sh"), commit)
	testbed.Must(t, err)
	s.kubectl(t, "create", "namespace", s.namespace)
	s.helm(t, "install", "signet", filepath.Join(strings.TrimSpace(source), "charts/signet"), anyCertificate)
	s.kubectl(t, "-n", s.namespace, "scale", "deployment/signet-server", "--replicas=3")

	notes, err := s.tryHelm("upgrade", "signet", chart, reuse)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Contains(notes, "stays at the 3 replicas",
		"kubectl label namespace platform pod-security.kubernetes.io/enforce=restricted"))
	s.requireReplicas(t, 3)
	reused, err := s.tryHelm("get", "manifest", "signet")
	testbed.Must(t, err)
	s.helm(t, "upgrade", "signet", chart, anyCertificate)
	current, err := s.tryHelm("get", "manifest", "signet")
	testbed.Must(t, err)
	testbed.Equal(t, "the manifest with reused values", reused, current)
	if strings.Contains(current, "kind: Namespace") {
		t.Error("the release took over a namespace that was there before")
	}
}
