//go:build compat

// Package compat checks the working tree against each commit in hack/releases.txt: the CRD, an upgrade, and the
// last one's documented programs. It needs those commits, so it has a build tag: run make compat.
package compat

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

// release is the folder that holds a released commit's files.
type release string

func (r release) path(relative string) string { return filepath.Join(string(r), relative) }

// hasFormat2 reports whether the release stores format version 2 or later. Only 72093d8 stores version 1.
func (r release) hasFormat2(t *testing.T) bool {
	return strings.Contains(read(t, r.path("config/crd/signet.dev_rings.yaml")), "pinnedKeys:")
}

// releasedCommits returns the commits in hack/releases.txt, oldest first.
func releasedCommits(t *testing.T) []string {
	list, err := os.ReadFile(testbed.Path("hack/releases.txt"))
	testbed.Must(t, err)
	var commits []string
	for line := range strings.Lines(string(list)) {
		line, _, _ = strings.Cut(line, "#")
		if commit := strings.TrimSpace(line); commit != "" {
			commits = append(commits, commit)
		}
	}
	if len(commits) == 0 {
		t.Fatal("hack/releases.txt lists no commit")
	}
	return commits
}

func releaseAt(t *testing.T, commit string) release {
	return release(output(t, "", testbed.Path("hack/release-source.sh"), commit))
}

// forEachRelease runs a parallel subtest for each released commit.
func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, commit := range releasedCommits(t) {
		t.Run(fmt.Sprintf("%.7s", commit), func(t *testing.T) {
			t.Parallel()
			test(t, releaseAt(t, commit))
		})
	}
}

// build returns the path of one of the release's commands, which is compiled once and then cached.
func (r release) build(t *testing.T, pkg string) string {
	t.Helper()
	binary := r.path(fmt.Sprintf("../%s-%s-%s", filepath.Base(pkg), runtime.GOOS, runtime.GOARCH))
	if _, err := os.Stat(binary); err != nil {
		// The rename keeps an interrupted build out of the cache.
		partial := fmt.Sprintf("%s.%d", binary, os.Getpid())
		output(t, string(r), "go", "build", "-tags=chaos", "-buildvcs=false", "-ldflags=-w", "-o", partial, pkg)
		testbed.Must(t, os.Rename(partial, binary))
	}
	return binary
}

// output runs a program in dir and returns its standard output.
func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}
