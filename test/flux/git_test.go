//go:build flux

package flux_test

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// isolatedGit keeps the user's configuration out, and garbage collection from racing with a clone.
var isolatedGit = []string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
	"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false",
}

// gitServer serves repositories over HTTP on loopback.
type gitServer struct {
	t        *testing.T
	dir, url string
}

func newGitServer(t *testing.T) *gitServer {
	t.Helper()
	git, err := exec.LookPath("git")
	testbed.Must(t, err)
	dir := t.TempDir()
	server := httptest.NewServer(&cgi.Handler{
		Path: git, Args: []string{"http-backend"},
		Env: append([]string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, isolatedGit...),
	})
	t.Cleanup(server.Close)
	return &gitServer{t: t, dir: dir, url: server.URL}
}

// repository has one branch, main.
type repository struct{ dir, url string }

func (g *gitServer) newRepository(name string) *repository {
	g.t.Helper()
	r := &repository{dir: filepath.Join(g.dir, name), url: g.url + "/" + name}
	testbed.Must(g.t, os.Mkdir(r.dir, 0o700))
	_, err := r.git("init", "--initial-branch=main")
	testbed.Must(g.t, err)
	return r
}

// commit writes files, by path, and returns the revision as Flux spells it.
func (r *repository) commit(files map[string]string) (revision string, err error) {
	for name, content := range files {
		path := filepath.Join(r.dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", err
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	if _, err := r.git("add", "--all"); err != nil {
		return "", err
	}
	if _, err := r.git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit",
		"--message=Change"); err != nil {
		return "", err
	}
	hash, err := r.git("rev-parse", "HEAD")
	return "main@sha1:" + hash, err
}

func (r *repository) git(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = r.dir, append([]string{"PATH=" + os.Getenv("PATH")}, isolatedGit...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
