package named_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const sourceAPI = "source.toolkit.fluxcd.io/v1"

// helmStates are the conditions that helm-controller v1.6.3 leaves on a HelmRelease, as type=status/reason, and
// whether it may be running Helm then.
var helmStates = []struct {
	name, conditions string
	busy             bool
}{
	{"new", "", false},
	{"preparing", "Reconciling=True/Progressing Ready=True/InstallSucceeded Released=True/InstallSucceeded", true},
	{"installing", "Reconciling=True/Progressing Ready=Unknown/Progressing", true},
	{"rolling-back", "Reconciling=True/Progressing Ready=False/UpgradeFailed Released=False/UpgradeFailed", true},
	{"released", "Ready=True/UpgradeSucceeded Released=True/UpgradeSucceeded", false},
	{
		"between-retries",
		"Reconciling=True/ProgressingWithRetry Ready=False/RollbackSucceeded Remediated=True/RollbackSucceeded", false,
	},
	{"out-of-retries", "Stalled=True/RetriesExceeded Ready=False/UpgradeFailed Released=False/UpgradeFailed", false},
}

// setConditions stands in for one of Flux's controllers.
func setConditions(t *testing.T, obj object, conditions string) {
	t.Helper()
	var list []string
	for condition := range strings.FieldsSeq(conditions) {
		conditionType, rest, _ := strings.Cut(condition, "=")
		status, reason, _ := strings.Cut(rest, "/")
		list = append(list, fmt.Sprintf(`{"type":%q,"status":%q,"reason":%q}`, conditionType, status, reason))
	}
	patch(t, obj, `{"status":{"conditions":[`+strings.Join(list, ",")+`]}}`)
}

func setArtifact(t *testing.T, source object, shard string) {
	t.Helper()
	patch(
		t, source,
		fmt.Sprintf(`{"status":{"artifact":{"url":"http://source-controller-%s.flux-system.svc.cluster.local./a.tgz"}}}`,
			shard),
	)
}

// TestFluxExample covers more kinds and states than test/flux brings about.
func TestFluxExample(t *testing.T) {
	t.Parallel()
	namespace := createNamespace(t, "flux-system")
	r, label := applyExample(t, "flux", "ring.yaml")
	patch(t, r.get(t), `{"spec":{"members":{"liveness":null}}}`) // No shard runs here.
	r.awaitShards(t, "shard1", "shard2", "shard3")
	r.awaitWebhook(t, newObject(t, sourceAPI, "GitRepository", namespace, "probe", ""))
	source := func(kind, name, spec string) object {
		return create(t, newObject(t, sourceAPI, kind, namespace, name, "spec: {"+spec+"}"))
	}
	repository := source("HelmRepository", "charts", "")
	chart := source("HelmChart", "chart", "sourceRef: {kind: HelmRepository, name: charts}")
	failing := source("Bucket", "failing", "")
	setConditions(t, failing, "Ready=False/BucketOperationFailed")
	sources := family{
		repository, chart, failing, source("HelmRepository", "registry", "type: oci"),
		source("GitRepository", "included", "suspend: true"),
		source("GitRepository", "including", "suspend: true, include: [{repository: {name: included}}]"),
	}
	testbed.Must(t, r.check(t, sources))
	old := repository.GetLabels()[label]
	setArtifact(t, repository, old)
	setArtifact(t, chart, old)

	var releases, idle, busy []family
	for _, state := range helmStates {
		release := create(t, newObject(t, "helm.toolkit.fluxcd.io/v2", "HelmRelease", namespace, state.name,
			"spec: {chartRef: {kind: HelmChart, name: chart}}"))
		if state.conditions != "" {
			setConditions(t, release, state.conditions)
		}
		releases = append(releases, family{release})
		if state.busy {
			busy = append(busy, family{release})
		} else {
			idle = append(idle, family{release})
		}
	}
	testbed.Equal(t, "shards of one chart's releases", shardsOf(releases, label), "shard1 shard2 shard3")
	checkStillThere := func(families ...family) {
		t.Helper()
		for _, obj := range slices.Concat(families...) {
			if labelOf(t, obj, label) == "new" {
				t.Fatalf("%s has moved too early", id(obj))
			}
		}
	}
	awaitWaitFor := func(obj object) {
		t.Helper()
		testbed.Eventually(t, func() error {
			return testbed.Contains(r.await(t, v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain),
				namespace+"/"+obj.GetName()+" is not ready")
		})
	}

	r.setNames(t, "new")
	awaitWaitFor(repository)
	checkStillThere(append(releases, family{chart})...)
	setArtifact(t, repository, "new")
	awaitWaitFor(chart)
	checkStillThere(releases...)
	setArtifact(t, chart, "new")
	r.awaitPlaces(t, append(idle, sources)...)
	for i, release := range busy {
		checkStillThere(busy[i:]...)
		setConditions(t, release[0], "Ready=True/UpgradeSucceeded")
		r.awaitPlaces(t, release)
	}
	r.awaitBackfill(t)
}
