//go:build compat

package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	module  = "github.com/signet-k8s/signet"
	apidiff = "golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5"
)

func TestTheGoAPIIsCompatible(t *testing.T) {
	tool := output(t, "", testbed.Path("hack/tool.sh"), apidiff)
	forEachRelease(t, func(t *testing.T, r release) {
		if changes := incompatibleChanges(t, tool, string(r), testbed.Path(".")); changes != "" {
			t.Errorf("these changes break programs that were written for the release:\n%s", changes)
		}
	})
}

// incompatibleChanges compares api/ and pkg/ in two copies of the module. It has to go by apidiff's
// output, because apidiff succeeds whatever it finds.
func incompatibleChanges(t *testing.T, tool, oldDir, newDir string) string {
	t.Helper()
	var changes []string
	for _, tree := range []string{module + "/api", module + "/pkg"} {
		old := filepath.Join(t.TempDir(), "api")
		withReleaseModules(t, oldDir, tool, "-m", "-w", old, tree)
		changes = append(changes, withReleaseModules(t, newDir, tool, "-m", "-incompatible", old, tree))
	}
	return strings.TrimSpace(strings.Join(changes, "\n"))
}

// withReleaseModules runs a Go tool with hack/release.mod, if dir has one. With go.mod's older versions,
// apidiff would report what Kubernetes has added to its own types since as removed from ours.
func withReleaseModules(t *testing.T, dir string, command ...string) string {
	t.Helper()
	if _, err := os.Stat(filepath.Join(dir, "hack/release.mod")); err == nil {
		// Not -modfile, which fails the go commands that apidiff runs outside module mode.
		overlay := filepath.Join(t.TempDir(), "overlay.json")
		testbed.Must(t, os.WriteFile(overlay, []byte(`{"Replace": {"go.mod": "hack/release.mod", "go.sum": "hack/release.sum"}}`), 0o600))
		command = append([]string{"env", "GOFLAGS=" + os.Getenv("GOFLAGS") + " -overlay=" + overlay}, command...)
	}
	return output(t, dir, command[0], command[1:]...)
}

func TestTheGoAPICheckCatchesBreakingChanges(t *testing.T) {
	tool := output(t, "", testbed.Path("hack/tool.sh"), apidiff)
	t.Parallel()
	writeModule := func(packages map[string]string) string {
		dir := t.TempDir()
		testbed.Must(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module "+module+"\ngo 1.26"), 0o600))
		for path, source := range packages {
			testbed.Must(t, os.MkdirAll(filepath.Join(dir, path), 0o700))
			testbed.Must(t, os.WriteFile(filepath.Join(dir, path, "p.go"), []byte("package p\n"+source), 0o600))
		}
		return dir
	}
	old := writeModule(map[string]string{
		"api/v1": `const Label = "a"`, "pkg/a": "func Join() {}; func Leave() {}", "pkg/b": "type T int",
	})
	grown := writeModule(map[string]string{
		"api/v1": `const Label, Other = "a", "b"`, "pkg/a": "func Join() {}; func Leave() {}", "pkg/b": "type T int", "pkg/c": "",
	})
	broken := writeModule(map[string]string{"api/v1": `const Label = "b"`, "pkg/a": "func Join(int) {}"})

	testbed.Equal(t, "the report on additions", incompatibleChanges(t, tool, old, grown), "")
	testbed.Must(t, testbed.Contains(incompatibleChanges(t, tool, old, broken),
		"Label: value changed", "Join: changed", "Leave: removed", "pkg/b: removed"))
}
