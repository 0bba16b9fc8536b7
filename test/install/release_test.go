//go:build release

package install

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	module  = "github.com/signet-k8s/signet"
	release = "v0.99.0"
)

func output(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	out, err := command(dir, env, name, args...)
	testbed.Must(t, err)
	return strings.TrimSpace(out)
}

func goEnv(t *testing.T, name string) string {
	t.Helper()
	return output(t, "", nil, "go", "env", name)
}

func requireVersion(t *testing.T, program ...string) {
	t.Helper()
	if got := output(t, "", nil, program[0], program[1:]...); !strings.Contains(got, release) {
		t.Errorf("%v printed %q, want %s", program, got, release)
	}
}

// requireTestedModules checks that a binary was built with the versions in go.mod, which the tests use.
func requireTestedModules(t *testing.T, binary string) {
	t.Helper()
	info, err := buildinfo.ReadFile(binary)
	testbed.Must(t, err)
	required := readFile(t, "go.mod")
	for _, dep := range info.Deps {
		if !strings.Contains(required, dep.Path+" "+dep.Version) {
			t.Errorf("%s has %s %s, which is not in go.mod", filepath.Base(binary), dep.Path, dep.Version)
		}
	}
}

// runMainJob uses a release's server and plugin on a site where the manifests have been applied.
func (s *site) runMainJob(t *testing.T, server, plugin string) {
	t.Helper()
	requireVersion(t, server, "--version")
	requireVersion(t, plugin, "version")
	s.startPod(t, server)
	s.runShop(t)
	plan := output(t, "", []string{"KUBECONFIG=" + s.Kubeconfig}, plugin, "plan", "-f",
		testbed.Path("examples/shop/ring.yaml"))
	if !strings.Contains(plan, "deployments") {
		t.Errorf("the plan leaves out the shop's Deployment:\n%s", plan)
	}
}

func TestReleaseArchives(t *testing.T) {
	t.Parallel()
	const image = "example.com/signet:" + release
	dist := t.TempDir()
	assets := output(t, "", nil, testbed.Path("hack/controlplane.sh"))
	output(t, testbed.Path("."), nil, "make", "dist", "DIST="+dist, "VERSION="+release, "IMAGE="+image,
		"PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "KUBECTL="+filepath.Join(assets, "kubectl"))
	checksums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	testbed.Must(t, err)
	names := []string{"signet-server", "kubectl-signet"}
	if runtime.GOOS == "linux" {
		names = append(names, "signet-run")
	}
	for _, name := range names {
		archive := fmt.Sprintf("%s_%s_%s_%s.tar.gz", name, release, runtime.GOOS, runtime.GOARCH)
		content, err := os.ReadFile(filepath.Join(dist, archive))
		testbed.Must(t, err)
		if line := fmt.Sprintf("%x  %s\n", sha256.Sum256(content), archive); !strings.Contains(string(checksums), line) {
			t.Errorf("checksums.txt lacks %s", line)
		}
		output(t, dist, nil, "tar", "-xzf", archive, name, "LICENSE")
		requireTestedModules(t, filepath.Join(dist, name))
		if name == "signet-run" {
			requireStatic(t, filepath.Join(dist, name))
			requireVersion(t, filepath.Join(dist, name), "--version")
		}
	}

	s := newSite(t, testbed.Namespace, nil)
	s.kubectl(t, "apply", "--server-side", "-f", filepath.Join(dist, "install.yaml"))
	if got := get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Template.Spec.Containers[0].Image; got != image {
		t.Errorf("install.yaml runs %s, want %s", got, image)
	}
	s.runMainJob(t, filepath.Join(dist, "signet-server"), filepath.Join(dist, "kubectl-signet"))
}

// publish puts the working tree in a git repository with a release's tag, and returns the
// environment in which Go fetches the module from there.
func publish(t *testing.T) []string {
	t.Helper()
	repository := t.TempDir()
	// Tracked files may have been deleted and not yet committed.
	for name := range strings.SplitSeq(output(t, testbed.Path("."), nil, "git", "ls-files", "-z", "-co",
		"--exclude-standard"), "\x00") {
		if content, err := os.ReadFile(testbed.Path(name)); err == nil {
			writeFile(t, filepath.Join(repository, name), string(content))
		}
	}
	env := []string{
		"GIT_CONFIG_GLOBAL=" + writeFile(t, filepath.Join(t.TempDir(), "gitconfig"), fmt.Sprintf(
			"[user]\nname = test\nemail = test@example.com\n[url \"file://%s\"]\ninsteadOf = https://%s\n", repository, module)),
		"GOPRIVATE=" + module, "GOSUMDB=off",
		// A module cache of its own, so that the made-up release does not stay in the user's.
		"GOMODCACHE=" + t.TempDir(),
		"GOPROXY=file://" + goEnv(t, "GOMODCACHE") + "/cache/download," + goEnv(t, "GOPROXY"),
		// As in release builds, so that all of them share the build cache.
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false", "CGO_ENABLED=0",
	}
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", "Release"}, {"tag", release}} {
		output(t, repository, env, "git", args...)
	}
	return env
}

func TestReleaseAsAGoModule(t *testing.T) {
	t.Parallel()
	env := publish(t)

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		output(t, bin, append(env, "GOBIN="+bin), "go", "install", module+"/cmd/server@"+release,
			module+"/cmd/kubectl-signet@"+release)
		requireTestedModules(t, filepath.Join(bin, "server"))
		requireTestedModules(t, filepath.Join(bin, "kubectl-signet"))
		s := newSite(t, testbed.Namespace, nil)
		s.kubectl(t, "apply", "-k", testbed.Path("config/default"))
		s.runMainJob(t, filepath.Join(bin, "server"), filepath.Join(bin, "kubectl-signet"))
	})

	t.Run("import", func(t *testing.T) {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "operator.go"),
			fmt.Sprintf("package operator\n\nimport %q\n\nvar _ = shard.Join\n", module+"/pkg/shard"))
		output(t, dir, env, "go", "mod", "init", "example.com/operator")
		output(t, dir, env, "go", "get", module+"/pkg/shard@"+release)
		output(t, dir, env, "go", "build", ".")
		required, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		testbed.Must(t, err)
		pulledIn := output(t, dir, env, "go", "list", "-deps", ".") + string(required)
		for _, unwanted := range []string{
			"testbed", "envtest", "k8s.io/kubernetes", "k8s.io/apiserver", "cel-go", "etcd", "cert-manager", "controller-tools",
			"rapid", "goleak",
		} {
			if strings.Contains(pulledIn, unwanted) {
				t.Errorf("importing pkg/shard pulls in %s", unwanted)
			}
		}
	})
}
