package adopter

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// modules returns the version of each module in a project's graph, whether or not it is compiled.
func modules(t *testing.T, dir string) map[string]string {
	t.Helper()
	versions := map[string]string{}
	for line := range strings.Lines(mustRun(t, dir, "go", "list", "-m", "-f={{.Path}}@{{.Version}}", "all")) {
		if path, version, ok := strings.Cut(strings.TrimSpace(line), "@"); ok {
			versions[path] = version
		}
	}
	return versions
}

// raisedByCEL has cel-go and what it needs, at the versions that Signet's keys depend on.
var raisedByCEL = map[string]string{
	"github.com/google/cel-go":      "v0.29.2",
	"cel.dev/expr":                  "v0.25.1",
	"github.com/antlr4-go/antlr/v4": "v4.13.1",
	"golang.org/x/exp":              "v0.0.0-20240823005443-9b4947da3948",
	"google.golang.org/protobuf":    "v1.36.10",
}

func TestShardingRaisesOnlyCEL(t *testing.T) {
	t.Parallel()
	dir := unsharded(t)
	before := modules(t, dir)
	mustRun(t, dir, "git", "apply", patch)
	mustRun(t, dir, "go", "mod", "edit", "-replace=github.com/signet-k8s/signet="+testbed.Path("."))
	mustRun(t, dir, "go", "mod", "tidy")
	after := modules(t, dir)

	testbed.Equal(t, "controller-runtime", after["sigs.k8s.io/controller-runtime"], "v0.23.0")
	if after["github.com/signet-k8s/signet"] == "" {
		t.Error("the project does not require Signet")
	}
	for path, version := range before {
		// A module that only the earlier protobuf needed leaves the graph.
		if after[path] != "" {
			testbed.Equal(t, path, after[path], cmp.Or(raisedByCEL[path], version))
		}
	}
}

func TestOldKubernetesLibrariesDoNotBuild(t *testing.T) {
	requireBuildFails(t, "k8s.io/apimachinery/pkg/util/resourceversion",
		"k8s.io/client-go@v0.34.3", "k8s.io/api@v0.34.3", "k8s.io/apimachinery@v0.34.3",
		"sigs.k8s.io/controller-runtime@v0.22.5")
}

func TestAnOldControllerRuntimeDoesNotBuild(t *testing.T) {
	testbed.Long(t)
	requireBuildFails(t, "GetEventRecorder undefined", "sigs.k8s.io/controller-runtime@v0.22.5")
}

// The first run compiles all of client-go v0.34.
func TestAnOldClientGoDoesNotBuild(t *testing.T) {
	testbed.Long(t)
	requireBuildFails(t, "undefined: toolscache.ToListWatcherWithWatchListSemantics", "k8s.io/client-go@v0.34.3",
		"k8s.io/api@v0.34.3")
}

// requireBuildFails builds the project with replace lines. Without them, Go would raise the modules to Signet's
// minimum.
func requireBuildFails(t *testing.T, cause string, replacements ...string) {
	t.Parallel()
	dir := t.TempDir()
	testbed.Must(t, os.CopyFS(dir, os.DirFS(project)))
	edit := []string{"mod", "edit", "-replace=github.com/signet-k8s/signet=" + testbed.Path(".")}
	for _, module := range replacements {
		path, _, _ := strings.Cut(module, "@")
		edit = append(edit, "-replace="+path+"="+module)
	}
	mustRun(t, dir, "go", edit...)
	out, err := run(dir, "go", "build", "-mod=mod", "-o", filepath.Join(dir, "manager"), "./cmd")
	if err == nil {
		t.Fatal("the project builds")
	}
	testbed.Must(t, testbed.Contains(out, cause))
}
