package install

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

var (
	codeBlock    = regexp.MustCompile("(?s)```\\w+\n(.*?)```")
	chartArchive = regexp.MustCompile(`signet-[\d.]+\.tgz`)
)

// documented returns the block of docs/install.md that has a text.
func documented(t *testing.T, text string) string {
	t.Helper()
	blocks := slices.DeleteFunc(matches(codeBlock, readFile(t, "docs/install.md")), func(block string) bool {
		return !strings.Contains(block, text)
	})
	if len(blocks) != 1 {
		t.Fatalf("%d blocks of docs/install.md have %q, want one", len(blocks), text)
	}
	return blocks[0]
}

// runDocumented runs a block of docs/install.md as it stands. A site with no release's files has copies of the
// checkout's in their place.
func (s *site) runDocumented(t *testing.T, text string) string {
	t.Helper()
	if s.releaseFiles != "" {
		return s.shell(t, s.releaseFiles, documented(t, text))
	}
	dir := filepath.Join(s.Dir, "checkout")
	if os.Mkdir(dir, 0o755) == nil {
		for _, name := range []string{"charts", "config", "examples"} {
			testbed.Must(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(testbed.Path(name))))
		}
	}
	return s.shell(t, dir, chartArchive.ReplaceAllString(documented(t, text), "charts/signet"))
}

// shell runs commands as the site's administrator, with a folder of the site's for their home.
func (s *site) shell(t *testing.T, dir, commands string) string {
	t.Helper()
	out, err := command(dir, []string{
		"KUBECONFIG=" + s.Kubeconfig, "KUBECACHEDIR=" + filepath.Join(s.Dir, "kubectl-cache"), "HOME=" + s.Dir,
		"PATH=" + strings.Join([]string{filepath.Join(s.Dir, ".local/bin"), filepath.Dir(s.KubectlPath()),
			os.Getenv("PATH")}, string(os.PathListSeparator)),
	}, "bash", "-euo", "pipefail", "-c", commands)
	testbed.Must(t, err)
	return out
}

// showFirstStamp follows docs/install.md, and checks that it prints what the page says.
func (s *site) showFirstStamp(t *testing.T) {
	t.Helper()
	out := s.runDocumented(t, "examples/shop/app.yaml")
	testbed.Must(t, testbed.Contains(out, documented(t, "KIND ")))
}
