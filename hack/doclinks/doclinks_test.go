// Package doclinks tests that the links in the Markdown files, and the pages that other files name, lead somewhere.
package doclinks

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode = regexp.MustCompile("`[^`]*`")
	heading    = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	// link matches the target of an inline link, of a link's definition, and of an HTML attribute.
	link = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)`)
	// linkInHeading matches the part of a link that the heading's anchor leaves out.
	linkInHeading = regexp.MustCompile(`\]\([^)]*\)`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
	// mention matches a page's path from the root, alone or in this project's URL, but not in another project's.
	mention = regexp.MustCompile(`(?m)(?:^|[^\w/]|\.\./|signet/blob/[^/]+/)(docs/[\w/-]+\.(?:md|svg)(?:#[\w-]+)?)`)

	// These have build output or other people's files.
	skippedFolders = []string{".git", "bin", "dist", "vendor"}
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, fault := range brokenLinks(t, os.DirFS("../..")) {
		t.Error(fault)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const folder = "docs" // Whole paths would count as mentions in this file.
	files := fstest.MapFS{
		folder + "/a.md": {Data: []byte("# The `spec.a[].b` field\n## Twice\n## Twice\n```sh\n# Comment\n```\n" +
			"[ok](#the-specab-field) [ok](#twice-1) [ok](../main.go) [ok](https://example.com/x) `[code](x)`\n" +
			"[bad](#comment) [bad](b.md) [bad](../main.go#a)\n")},
		"main.go": {Data: []byte("// See " + folder + "/a.md#twice, " + folder + "/a.md#thrice and " + folder + "/b.md.\n" +
			"// https://example.com/" + folder + "/c.md\n")},
	}
	want := []string{
		folder + "/a.md: #comment: there is no such heading",
		folder + "/a.md: b.md: there is no such file",
		folder + "/a.md: ../main.go#a: there is no such heading",
		"main.go: " + folder + "/a.md#thrice: there is no such heading",
		"main.go: " + folder + "/b.md: there is no such file",
	}
	if diff := cmp.Diff(want, brokenLinks(t, files)); diff != "" {
		t.Error(diff)
	}
}

func brokenLinks(t *testing.T, files fs.FS) (faults []string) {
	check := func(source, folder string, matches [][]string) {
		for _, match := range matches {
			if fault := faultOf(files, source, folder, match[1]); fault != "" {
				faults = append(faults, fmt.Sprintf("%s: %s: %s", source, match[1], fault))
			}
		}
	}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(skippedFolders, entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		content, err := fs.ReadFile(files, name)
		text := string(content)
		if path.Ext(name) == ".md" {
			text = inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(text, ""), "")
			check(name, path.Dir(name), link.FindAllStringSubmatch(text, -1))
		} else if strings.Contains(text, "docs/") {
			check(name, ".", mention.FindAllStringSubmatch(text, -1))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return faults
}

// faultOf says what is wrong with a target that is relative to a folder, or returns nothing.
func faultOf(files fs.FS, source, folder, target string) string {
	if strings.Contains(target, ":") {
		return "" // It is outside the checkout.
	}
	relative, anchor, _ := strings.Cut(target, "#")
	name := source
	if relative != "" {
		name = path.Join(folder, relative)
	}
	if _, err := fs.Stat(files, name); err != nil {
		return "there is no such file"
	}
	if anchor == "" {
		return ""
	}
	page, _ := fs.ReadFile(files, name) // A folder has no headings.
	if !slices.Contains(anchorsOf(string(page)), anchor) {
		return "there is no such heading"
	}
	return ""
}

// anchorsOf names the headings as GitHub does, which numbers those that repeat.
func anchorsOf(page string) (anchors []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		words := notInAnchor.ReplaceAllString(linkInHeading.ReplaceAllString(match[1], ""), "")
		anchor := strings.ReplaceAll(strings.ToLower(words), " ", "-")
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprint(anchor, "-", repeats)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}
