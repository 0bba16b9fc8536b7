//go:build chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/testbed"
)

// bugVariable is the environment variable that turns one planted bug on, so that a single build serves
// for all of them. Only the overlay reads it: the product has no such switch.
const bugVariable = "SIGNET_PLANTED_BUG"

// bug is a replacement for the body of one function, and the way in which it must be caught.
type bug struct {
	name string
	// dir is a package's folder in the checkout. function is "name" or "Type.method".
	dir, function string
	// body may use the function's parameters, and call original() to run the real body.
	body string
	// also is a second function that the bug needs changed.
	also *bug

	memberFlags, launcherFlags []string
	launcherMode               *launcherMode
	fault                      string
	breaks                     checker.Rule
}

// rings leaves out those that cannot show the bug.
func (b bug) rings() []string {
	if strings.HasPrefix(b.dir, "internal/launcher") {
		return []string{launcherRing}
	}
	return []string{libraryRing, builtinRing}
}

// with returns the programs with one of their planted bugs turned on.
func (b binaries) with(planted bug) binaries {
	b.env = []string{bugVariable + "=" + planted.name}
	b.memberFlags = planted.memberFlags
	b.launcherFlags = planted.launcherFlags
	b.launcherMode = planted.launcherMode
	return b
}

// buildWith compiles the programs with bugs planted through an overlay.
func buildWith(t *testing.T, bugs []bug) binaries {
	dir := t.TempDir()
	overlay, err := writeOverlay(testbed.Path("."), dir, bugs)
	testbed.Must(t, err)
	cmd := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-overlay="+overlay, "-o", dir, serverPackage,
		memberPackage, launcherPackage, childPackage)
	cmd.Dir = testbed.Path(".")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("a planted bug does not compile: %v\n%s", err, out)
	}
	path := func(pkg string) string { return filepath.Join(dir, filepath.Base(pkg)) }
	return binaries{
		server: path(serverPackage), member: path(memberPackage), launcher: path(launcherPackage), child: path(childPackage),
	}
}

// writeOverlay writes the changed files of the module at root into dir, and returns the file for -overlay.
func writeOverlay(root, dir string, bugs []bug) (string, error) {
	replacements := map[string]string{}
	bugs = slices.Clone(bugs)
	for _, b := range bugs {
		if b.also != nil {
			bugs = append(bugs, bug{name: b.name, dir: b.also.dir, function: b.also.function, body: b.also.body})
		}
	}
	for i, b := range bugs {
		original, source, err := b.plant(root, replacements)
		if err != nil {
			return "", fmt.Errorf("planted bug %s: %w", b.name, err)
		}
		replacements[original] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		if err := os.WriteFile(replacements[original], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	content, err := json.Marshal(map[string]any{"Replace": replacements})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, content, 0o600)
}

// plant returns the file that declares the bug's function, and its source with the bug in it. It
// reads a file that already has a bug from its replacement.
func (b bug) plant(root string, replacements map[string]string) (path, source string, err error) {
	paths, err := filepath.Glob(filepath.Join(root, b.dir, "*.go"))
	if err != nil {
		return "", "", err
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		current, replaced := replacements[path]
		if !replaced {
			current = path
		}
		content, err := os.ReadFile(current)
		if err != nil {
			return "", "", err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, content, parser.SkipObjectResolution)
		if err != nil {
			return "", "", err
		}
		for _, decl := range file.Decls {
			if function, ok := decl.(*ast.FuncDecl); ok && qualifiedName(function) == b.function {
				return path, b.rewrite(string(content), file, function, !replaced), nil
			}
		}
	}
	return "", "", fmt.Errorf("%s has no function %s: update plantedBugs in test/chaos/broken_test.go", b.dir, b.function)
}

// plantedBody takes the results, the real body, the variable, the bug's name and body, and "return" or nothing.
// The line directive makes the compiler name the bug if its body is wrong.
const plantedBody = `{
	original := func() %s %s
	if plantedOS.Getenv(%q) == %q {
//line planted-bug-%[4]s:1
		%s
	} else {
		%s original()
	}
}`

func (b bug) rewrite(source string, file *ast.File, function *ast.FuncDecl, addImport bool) string {
	text := func(from, to token.Pos) string { return source[from-file.FileStart : to-file.FileStart] }
	var imports, results, keyword string
	if addImport {
		imports = `; import plantedOS "os"`
	}
	if list := function.Type.Results; list != nil {
		results, keyword = text(list.Pos(), list.End()), "return"
	}
	body := function.Body
	return text(file.FileStart, file.Name.End()) + imports + text(file.Name.End(), body.Pos()) +
		fmt.Sprintf(plantedBody, results, text(body.Pos(), body.End()), bugVariable, b.name, b.body, keyword) +
		text(body.End(), file.FileEnd)
}

// qualifiedName returns "name" or "Type.method", without a pointer or type parameters.
func qualifiedName(function *ast.FuncDecl) string {
	if function.Recv != nil {
		for node := range ast.Preorder(function.Recv.List[0].Type) {
			if receiver, ok := node.(*ast.Ident); ok {
				return receiver.Name + "." + function.Name.Name
			}
		}
	}
	return function.Name.Name
}

func TestPlanting(t *testing.T) {
	root := t.TempDir()
	for name, content := range map[string]string{"go.mod": "module example.com/m\ngo 1.26", "main.go": `package main
import "fmt"
type box[T any] struct{}
func (*box[T]) double(n int) (twice int) { twice = 2 * n; return }
func double() { fmt.Print("done") }
func main() { fmt.Print(new(box[int]).double(2), " "); double() }`} {
		testbed.Must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	overlay, err := writeOverlay(root, t.TempDir(), []bug{
		{name: "method", function: "box.double", body: "return original() + n"},
		{name: "function", function: "double", body: "return"},
	})
	testbed.Must(t, err)
	for name, want := range map[string]string{"": "4 done", "method": "6 done", "function": "4 "} {
		cmd := exec.CommandContext(t.Context(), "go", "run", "-overlay="+overlay, ".")
		cmd.Dir, cmd.Env = root, append(os.Environ(), bugVariable+"="+name)
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("with bug %q: got %q, %v; want %q", name, out, err, want)
		}
	}

	_, err = writeOverlay(root, t.TempDir(), []bug{{name: "stale", function: "box.triple"}})
	testbed.Must(t, testbed.Contains(fmt.Sprint(err), "planted bug stale", "has no function box.triple"))
}
