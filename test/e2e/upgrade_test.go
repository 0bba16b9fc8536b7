//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// TestUpgrade installs the last release by its own page and chart, and upgrades it under members and a Ring that must
// not fail.
func TestUpgrade(t *testing.T) {
	source := strings.TrimSpace(run(t, `hack/release-source.sh "$(tail -n 1 hack/releases.txt)"`))
	uninstallAfterwards(t, uninstallWithHelm)
	run(t, "cd '%s'\n%s", source, commandsIn(t, filepath.Join(source, "docs/install.md"), "helm install", *previousImage))
	requireServerImage(t, *previousImage)
	f := startFleet(t, "test/e2e/testdata/members.yaml", 3, 300)
	r := startRequests(t)
	const versions = "kubectl -n fleet get configmaps,secrets -o custom-columns=:metadata.name,:metadata.resourceVersion"
	before := run(t, versions)

	moves := f.movesDuring(func() {
		run(t, "%s", strings.Replace(commandsIn(t, testbed.Path("docs/install.md"), "helm install", *serverImage),
			"helm install", "helm upgrade", 1))
		requireServerImage(t, *serverImage)
		run(t, "kubectl wait --for=condition=Reachable rings --all --timeout=3m")
		awaitSuccess(t, "kubectl signet check")
	})
	r.awaitMore(t)
	testbed.Equal(t, "moves per partition", moves, 0)
	if run(t, versions) != before {
		t.Error("the upgrade rewrote objects")
	}

	f.scale(t, 4)
	f.stop()
}

func requireServerImage(t *testing.T, image string) {
	t.Helper()
	for _, pod := range awaitServer(t) {
		testbed.Equal(t, "the image of "+pod.Name, pod.Spec.Containers[0].Image, image)
	}
}
