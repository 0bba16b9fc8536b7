package adopter

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

var (
	project = testbed.Path("examples/websites")
	patch   = filepath.Join(project, "sharding.patch")
)

// run runs a program in a folder, and returns all that it printed.
func run(dir, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "USE_EXISTING_CLUSTER=false", "KUBEBUILDER_ASSETS="+cluster.Env.BinaryAssetsDirectory)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func mustRun(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	out, err := run(dir, program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return out
}

// unsharded returns a copy of the project as it was before Signet: without the patch, and with the
// versions that controller-runtime v0.23.0 brings.
func unsharded(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	testbed.Must(t, os.CopyFS(dir, os.DirFS(project)))
	mustRun(t, dir, "git", "apply", "--reverse", patch)
	testbed.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		source, err := os.ReadFile(path)
		if strings.Contains(strings.ToLower(string(source)), "signet") {
			t.Errorf("%s mentions Signet in a line that the patch does not have", path)
		}
		return err
	}))
	const module = "module example.com/websites\ngo 1.25.0\nrequire sigs.k8s.io/controller-runtime v0.23.0\n"
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte(module), 0o600))
	mustRun(t, dir, "go", "mod", "tidy")
	return dir
}

func TestShardingAddsAtMostTenLinesAndChangesNoTest(t *testing.T) {
	t.Parallel()
	dir, added := unsharded(t), 0
	for line := range strings.Lines(mustRun(t, dir, "git", "apply", "--check", "--numstat", patch)) {
		var plus, minus int
		var file string
		_, err := fmt.Sscan(line, &plus, &minus, &file)
		testbed.Must(t, err)
		added += plus
		if strings.HasSuffix(file, "_test.go") {
			t.Errorf("the patch changes %s", file)
		}
	}
	if added == 0 || added > 10 {
		t.Errorf("the patch adds %d lines", added)
	}
}

func TestTheProjectsTestsPassBeforeSharding(t *testing.T) {
	testbed.Long(t)
	requireTestsPass(t, unsharded(t))
}

func TestTheProjectsTestsPassAfterSharding(t *testing.T) { requireTestsPass(t, project) }

func requireTestsPass(t *testing.T, dir string) {
	t.Parallel()
	out := mustRun(t, dir, "go", "test", "-vet=off", "-count=1", "-v", "./...")
	testbed.Must(t, testbed.Contains(out, "--- PASS: TestBuildsRunOneAtATime"))
}
