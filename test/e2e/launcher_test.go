//go:build e2e

package e2e

import "testing"

// TestLauncher shards a controller that only takes a selector, and whose image has no launcher.
func TestLauncher(t *testing.T) {
	installWithHelm(t)
	f := startFleet(t, "test/e2e/testdata/launched.yaml", 2, 300)
	f.scale(t, 3)
	f.editDuring(t, func() {
		run(t, "kubectl -n fleet rollout restart deployment/members")
		f.awaitMembers(t, 3)
	})
	awaitSuccess(t, "kubectl signet check")
	f.stop()
}
