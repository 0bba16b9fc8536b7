// Command refdocs writes the generated parts of the pages in docs/reference. Run it from the root of the checkout.
//
// Such a part lies between two comments that name it. The rest of each page is written by hand.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/signet-k8s/signet/internal/metrics/catalog"
)

type part struct {
	page, name string
	render     func(*markdown) error
}

var parts = []part{
	{"ring.md", "fields", ringFields},
	{"server.md", "flags", flagsOf("./cmd/server")},
	{"signet-run.md", "flags", flagsOf("./cmd/signet-run")},
	{"kubectl-signet.md", "commands", pluginCommands},
	{"metrics.md", "every server", metricsOf(catalog.EveryServer)},
	{"metrics.md", "leading server", metricsOf(catalog.LeadingServer)},
	{"metrics.md", "library", metricsOf(catalog.Library)},
	{"metrics.md", "launcher", metricsOf(catalog.Launcher)},
}

func main() {
	for _, p := range parts {
		if err := p.write(); err != nil {
			log.Fatalf("%s: %v", p.page, err)
		}
	}
}

func (p part) write() error {
	var generated markdown
	if err := p.render(&generated); err != nil {
		return err
	}
	path := filepath.Join("docs", "reference", p.page)
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	replaced, err := replacePart(string(page), p.name, generated.String())
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(replaced), 0o644)
}

func replacePart(page, name, content string) (string, error) {
	start := fmt.Sprintf("<!-- start of %s: make generate writes this from the code -->\n", name)
	end := fmt.Sprintf("<!-- end of %s -->\n", name)
	before, rest, _ := strings.Cut(page, start)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("want the line %q, and later %q", start, end)
	}
	return before + start + "\n" + content + end + after, nil
}
