//go:build release

package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

const module = "github.com/signet-k8s/signet"

// publish puts the working tree in a git repository with a tag. In env, Go fetches the module from there.
func publish(t *testing.T, tag string) (repository string, env []string) {
	t.Helper()
	repository = t.TempDir()
	// Tracked files may have been deleted and not yet committed.
	for name := range strings.SplitSeq(output(t, testbed.Path("."), nil, "git", "ls-files", "-z", "-co",
		"--exclude-standard"), "\x00") {
		if content, err := os.ReadFile(testbed.Path(name)); err == nil {
			writeFile(t, filepath.Join(repository, name), string(content))
		}
	}
	env = []string{
		"GIT_CONFIG_GLOBAL=" + writeFile(t, filepath.Join(t.TempDir(), "gitconfig"), fmt.Sprintf(
			"[user]\nname = test\nemail = test@example.com\n[url \"file://%s\"]\ninsteadOf = https://%s\n", repository, module)),
		"GOPRIVATE=" + module, "GOSUMDB=off",
		// A module cache of its own, so that this copy of the release does not stay in the user's.
		"GOMODCACHE=" + t.TempDir(),
		"GOPROXY=file://" + goEnv(t, "GOMODCACHE") + "/cache/download," + goEnv(t, "GOPROXY"),
		// As in release builds, so that all of them share the build cache.
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false", "CGO_ENABLED=0",
	}
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", "Release"}, {"tag", tag}} {
		output(t, repository, env, "git", args...)
	}
	return repository, env
}

func TestReleaseFromGit(t *testing.T) {
	t.Parallel()
	tag := "v" + chartVersion(t)
	repository, env := publish(t, tag)

	t.Run("install", func(t *testing.T) {
		bin := t.TempDir()
		output(t, bin, append(env, "GOBIN="+bin), "go", "install", module+"/cmd/server@"+tag,
			module+"/cmd/signet-run@"+tag, module+"/cmd/kubectl-signet@"+tag)
		for _, program := range []string{"server", "signet-run", "kubectl-signet"} {
			requireTestedModules(t, filepath.Join(bin, program))
			testbed.Equal(t, "the version of "+program, output(t, bin, nil, "./"+program, "--version"), tag)
		}

		s := newSite(t, testbed.Namespace, nil)
		s.shell(t, t.TempDir(), strings.Replace(documented(t, "?ref="), "https://"+module, "file://"+repository, 1))
		s.requireImage(t, "registry.example.com/signet:"+tag)
		s.startPod(t, filepath.Join(bin, "server"))
		s.runShop(t)
		plan := s.shell(t, repository, filepath.Join(bin, "kubectl-signet")+" plan -f examples/shop/ring.yaml")
		testbed.Must(t, testbed.Contains(plan, "deployments"))
	})

	t.Run("import", func(t *testing.T) {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "operator.go"),
			fmt.Sprintf("package operator\n\nimport %q\n\nvar _ = shard.Join\n", module+"/pkg/shard"))
		output(t, dir, env, "go", "mod", "init", "example.com/operator")
		output(t, dir, env, "go", "get", module+"/pkg/shard@"+tag)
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
