//go:build flux

package flux_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	helmReleases = schema.GroupVersionKind{Group: "helm.toolkit.fluxcd.io", Version: "v2", Kind: "HelmReleaseList"}
	helmCharts   = schema.GroupVersionKind{Group: "source.toolkit.fluxcd.io", Version: "v1", Kind: "HelmChartList"}
)

// hookTemplate is a Pod that an upgrade waits for, if the value hook is true.
const hookTemplate = `{{- if .Values.hook }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-{{ .Release.Revision }}
  annotations: {helm.sh/hook: pre-upgrade}
spec: {restartPolicy: Never, containers: [{name: migrate, image: example.com/image}]}
{{- end }}
`

// createReleases installs a chart, which makes one ConfigMap as an app does, once for each name. The
// HelmReleases and their source are in the apps' namespace, which must exist.
func (s *site) createReleases(names ...string) {
	s.t.Helper()
	charts := s.git.newRepository("charts")
	_, err := charts.commit(map[string]string{
		"empty/README":              "",
		"chart/Chart.yaml":          "{apiVersion: v2, name: chart, version: 1.0.0}",
		"chart/templates/hook.yaml": hookTemplate,
		"chart/templates/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n" +
			"data:\n  commit: {{ quote .Values.commit }}\n",
	})
	testbed.Must(s.t, err)
	s.kubectl(sourceManifest(appsNamespace, "charts", charts.url, "1h", ""), "create", "-f", "-")
	for _, name := range names {
		s.kubectl(fmt.Sprintf(`
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {namespace: %s, name: %s}
spec:
  interval: 1h
  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: charts}}}
  values: {commit: 1}
`, appsNamespace, name), "create", "-f", "-")
	}
	for _, name := range names {
		s.awaitReady(helmReleases, name, "True")
	}
}

// checkReady fails unless the Ready condition of an object in the apps' namespace has a status, and the object's
// status has some parts.
func (s *site) checkReady(kind schema.GroupVersionKind, name, status string, parts ...string) error {
	s.t.Helper()
	obj := s.list(kind)[appsNamespace+"/"+name]
	if readyStatus(obj) != status {
		return fmt.Errorf("%s has the status %v, want Ready=%s", name, obj.Object["status"], status)
	}
	return testbed.Contains(fmt.Sprint(obj.Object["status"]), parts...)
}

func (s *site) awaitReady(kind schema.GroupVersionKind, name, status string, parts ...string) {
	s.t.Helper()
	s.await(func() error { return s.checkReady(kind, name, status, parts...) })
}

// withPools leaves shard1 to everything but some keys, which are by their shard. Nothing fails over until failOver.
func withPools(keys map[string][]string) func(*v1alpha1.RingSpec) {
	return func(spec *v1alpha1.RingSpec) {
		spec.Members.Names, spec.Members.Liveness.FailoverAfter = []string{"shard1"}, nil
		spec.Placement = &v1alpha1.Placement{}
		for shard, keys := range keys {
			spec.Placement.Pools = append(spec.Placement.Pools,
				v1alpha1.Pool{Name: shard, Names: []string{shard}, Keys: keys})
		}
	}
}

func failOver(spec *v1alpha1.RingSpec) {
	spec.Members.Liveness.FailoverAfter = &metav1.Duration{Duration: time.Second}
}

func TestAShardFailsOverWhenItsHelmControllerDiesInAnUpgrade(t *testing.T) {
	s := newSite(t)
	s.startShard("shard1")
	s.startShard("shard2")
	s.applyLeases()
	release, neighbour := app{namespace: appsNamespace, name: "release"}, apps[0]
	s.createRing(withPools(map[string][]string{"shard2": {release.key(), neighbour.key()}}))
	s.bootstrap(apps[:2])
	s.createReleases(release.name)

	upgrade := s.holdWrite(release)
	s.kubectl("", "patch", "helmrelease", "-n", release.namespace, release.name, "--type=merge",
		"-p", `{"spec":{"values":{"commit":2}}}`)
	s.awaitHeld(upgrade, release)
	s.processes[nameOf("helm-controller", "shard2")].Kill()
	killed := time.Now()
	close(upgrade.released)
	s.awaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown, "shard2", "does not renew helm-controller")
	t.Logf("the shard was down %s after the kill", time.Since(killed).Round(time.Second))
	testbed.Must(t, s.checkReady(helmReleases, release.name, "Unknown", "reason:Progressing status:True type:Reconciling"))

	// The shard's kustomize-controller is alive, and in the middle of an apply.
	finishApply := s.holdNextWrite(neighbour)
	s.editRing(failOver)
	failedOver := time.Now()
	s.awaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain, neighbour.name+" is busy")
	s.awaitReady(helmReleases, release.name, "True", "UpgradeSucceeded")
	t.Logf("the release was upgraded %s after failoverAfter was set", time.Since(failedOver).Round(time.Second))
	testbed.Equal(t, "shard of the release", s.shards(helmReleases)[release.key()], "shard1")
	testbed.Equal(t, "shard in the middle of an apply", s.shards(kustomizations)[neighbour.key()], "shard2")
	finishApply()
	s.awaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	s.awaitProgress(s.apps)
	s.finish()
}

// The release "overlay" is on a shard with the overlay's flags, and "stock" on one with Flux's own back-off.
func TestReleasesOnHealthyShardsRecoverFromADeadShardsAddress(t *testing.T) {
	const (
		deadHost = "source-controller-shard2"
		// Flux's back-off starts at 0.75 s and doubles, so it is 96 s after this many failures.
		failures = 8
		// retryLimit is the overlay's --max-retry-delay, and time for a reconcile.
		retryLimit = 40 * time.Second
	)
	s := newSite(t)
	s.startShard("shard1")
	s.startShard("shard2")
	s.startShard("shard3", "--max-retry-delay=15m")
	s.applyLeases()
	s.createRing(withPools(map[string][]string{"shard2": {appsNamespace}, "shard3": {appsNamespace + "/stock"}}))
	s.kubectl("", "create", "namespace", appsNamespace)
	s.createReleases("overlay", "stock")
	s.kubectl(kustomizationManifest(appsNamespace, "hourly", "charts", "empty", "interval: 1h"), "create", "-f", "-")
	s.awaitReady(kustomizations, "hourly", "True")
	reconcileAll := func() { // This is the README's command.
		s.kubectl("", "annotate", "kustomizations,helmreleases", "-A", "--all", "--overwrite",
			"--field-manager=flux-client-side-apply", fmt.Sprint("reconcile.fluxcd.io/requestedAt=", time.Now().Unix()))
	}

	s.killShard("shard2")
	reconcileAll()
	s.awaitReady(helmReleases, "overlay", "False", deadHost)
	s.awaitReady(kustomizations, "hourly", "False", deadHost)
	s.await(func() error {
		log := s.processes[nameOf("helm-controller", "shard3")].Log()
		if n := strings.Count(log, `"msg":"Reconciler error"`); n < failures {
			return fmt.Errorf("the stock release has failed %d times, want %d", n, failures)
		}
		return nil
	})
	s.editRing(failOver)
	s.await(func() error {
		for key, chart := range s.list(helmCharts) {
			url, _, _ := unstructured.NestedString(chart.Object, "status", "artifact", "url")
			if !strings.Contains(url, "source-controller-shard1") {
				return fmt.Errorf("the artifact of %s is at %q", key, url)
			}
		}
		return nil
	})
	served := time.Now()
	s.awaitReady(helmReleases, "overlay", "True")
	took := time.Since(served).Round(time.Second)
	t.Logf("the release was ready %s after its chart", took)
	if took > retryLimit {
		t.Errorf("that is over %s", retryLimit)
	}

	testbed.Must(t, s.checkReady(helmReleases, "stock", "False", deadHost))
	testbed.Must(t, s.checkReady(kustomizations, "hourly", "False", deadHost))
	reconcileAll()
	asked := time.Now()
	s.awaitReady(helmReleases, "stock", "True")
	s.awaitReady(kustomizations, "hourly", "True")
	took = time.Since(asked).Round(time.Second)
	t.Logf("the others were ready %s after the command", took)
	if took > stallLimit {
		t.Errorf("that is over %s", stallLimit)
	}
}
