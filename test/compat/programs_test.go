//go:build compat

package compat

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	signetModule = "github.com/signet-k8s/signet"
	// userModule is that of examples/websites. The other programs are copied into it, out of reach of internal packages.
	userModule = "example.com/websites"
	// placeholder is where a file in testdata/docs takes the code of the page that it is named after.
	placeholder = "// THE PAGE'S CODE"
)

var (
	codeBlock      = regexp.MustCompile("(?ms)^ *```(go|diff)\n(.*?)^ *```")
	rewriteCommand = regexp.MustCompile(`(?m)^ *gofmt -w .*$`)
)

// A program that follows the last release's docs must build, once the changelog's commands have been run on it.
func TestTheLastReleasesProgramsBuild(t *testing.T) {
	t.Parallel()
	commits := releasedCommits(t)
	r := releaseAt(t, commits[len(commits)-1])
	p := project{t: t, dir: t.TempDir()}
	p.addExamples(r)
	p.addDocs(r)

	for _, command := range rewriteCommand.FindAllString(unreleasedChanges(t), -1) {
		output(t, p.dir, "sh", "-c", command)
	}
	output(t, p.dir, "go", "mod", "edit", "-replace="+signetModule+"="+testbed.Path("."))
	// This compiles the packages and their tests, and links nothing.
	output(t, p.dir, "go", "list", "-mod=mod", "-export", "-test", "./...")
}

var releasedVersion = regexp.MustCompile(`(?m)^# (\d+\.\d+\.\d+)$`)

// unreleasedChanges returns the part of the changelog that came after the last release in hack/releases.txt.
func unreleasedChanges(t *testing.T) string {
	versions := releasedVersion.FindAllStringSubmatch(read(t, testbed.Path("hack/releases.txt")), -1)
	if len(versions) != len(releasedCommits(t)) {
		t.Fatal("hack/releases.txt must give each commit's version in a comment above it")
	}
	last := versions[len(versions)-1][1]
	changes, _, found := strings.Cut(read(t, testbed.Path("CHANGELOG.md")), "\n## "+last+"\n")
	if !found {
		t.Fatalf("CHANGELOG.md has no section for %s", last)
	}
	return changes
}

// project is a user's module.
type project struct {
	t   *testing.T
	dir string
}

func (p project) write(name, source string) {
	path := filepath.Join(p.dir, name)
	testbed.Must(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testbed.Must(p.t, os.WriteFile(path, []byte(source), 0o600))
}

// addExamples copies the programs in examples/, and the examples that go doc shows.
func (p project) addExamples(r release) {
	testbed.Must(p.t, os.CopyFS(p.dir, os.DirFS(r.path("examples/websites"))))
	p.write("go.sum", read(p.t, r.path("examples/websites/go.sum"))+read(p.t, testbed.Path("go.sum")))
	for _, name := range filesIn(p.t, string(r), ".go") {
		// The demo is no model for a user's program: it runs the test bed.
		if strings.HasPrefix(name, "examples/websites/") || strings.HasPrefix(name, "examples/demo/") {
			continue
		}
		if strings.HasPrefix(name, "examples/") || filepath.Base(name) == "example_test.go" {
			p.write(name, strings.ReplaceAll(read(p.t, r.path(name)), signetModule+"/examples/", userModule+"/examples/"))
		}
	}
}

// addDocs puts each page's code in its file from testdata/docs. A page that has no such file may only quote examples.
func (p project) addDocs(r release) {
	var examples strings.Builder
	for _, name := range filesIn(p.t, p.dir, ".go") {
		examples.WriteString(read(p.t, filepath.Join(p.dir, name)))
	}
	code := map[string]string{}
	for _, page := range filesIn(p.t, string(r), ".md") {
		code[page] = codeIn(read(p.t, r.path(page)))
	}
	for _, name := range filesIn(p.t, "testdata/docs", ".txt") {
		topic := strings.TrimSuffix(name, ".go.txt")
		page := "docs/" + topic + ".md"
		source := strings.Replace(read(p.t, "testdata/docs/"+name), placeholder, code[page], 1)
		p.write("docs/"+topic+"/page.go", source)
		delete(code, page)
	}
	for page, quoted := range code {
		for line := range strings.Lines(quoted) {
			line = strings.TrimSpace(line)
			if !strings.HasPrefix(line, "//") && line != "..." && !strings.Contains(examples.String(), line) {
				p.t.Errorf("%s needs a file in testdata/docs, because no example has its line %s", page, line)
			}
		}
	}
}

// codeIn returns a page's Go code. Of a diff, that is the result.
func codeIn(page string) string {
	var code strings.Builder
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[2]) {
			switch {
			case block[1] == "go":
				code.WriteString(line)
			case line[0] != '-':
				code.WriteString(line[1:])
			}
		}
	}
	return code.String()
}

// filesIn returns the relative names of the files with an extension, at any depth.
func filesIn(t *testing.T, dir, extension string) []string {
	var names []string
	testbed.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if filepath.Ext(name) == extension {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(content)
}
