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

var codeBlock = regexp.MustCompile("(?s)```\\w+\n(.*?)```")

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

// runDocumented runs a block of docs/install.md as it stands, in a folder that looks like the checkout.
func (s *site) runDocumented(t *testing.T, text string) string {
	t.Helper()
	dir := filepath.Join(s.Dir, "checkout")
	if os.Mkdir(dir, 0o755) == nil {
		for _, name := range []string{"charts", "config", "examples"} {
			testbed.Must(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(testbed.Path(name))))
		}
	}
	out, err := command(dir, []string{
		"KUBECONFIG=" + s.Kubeconfig, "KUBECACHEDIR=" + filepath.Join(s.Dir, "kubectl-cache"),
		"PATH=" + filepath.Dir(s.KubectlPath()) + string(os.PathListSeparator) + os.Getenv("PATH"),
	}, "bash", "-euo", "pipefail", "-c", documented(t, text))
	testbed.Must(t, err)
	return out
}

// showFirstStamp follows docs/install.md, and checks that it prints what the page says.
func (s *site) showFirstStamp(t *testing.T) {
	t.Helper()
	out := s.runDocumented(t, "examples/shop/app.yaml")
	testbed.Must(t, testbed.Contains(out, documented(t, "KIND ")))
}
