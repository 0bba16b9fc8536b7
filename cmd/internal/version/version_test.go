package version

import (
	"os"
	"regexp"
	"testing"
)

func TestFilesNameTheRelease(t *testing.T) {
	for _, file := range []struct {
		path, pattern, want string
		// onlyFirst is for a file that also names earlier releases.
		onlyFirst bool
	}{
		{path: "charts/signet/Chart.yaml", pattern: `(?m)^version: (.*)`, want: release[1:]},
		{path: "charts/signet/Chart.yaml", pattern: `(?m)^appVersion: (.*)`, want: release},
		{path: "config/server/deployment.yaml", pattern: `image: .*:(.*)`, want: release},
		{path: "CHANGELOG.md", pattern: `(?m)^## (\d\S*)`, want: release[1:], onlyFirst: true},
		{path: "docs/install.md", pattern: `(?:signet[-_:]|image_|manifests_|ref=)v?(\d+\.\d+\.\d+)`, want: release[1:]},
	} {
		content, err := os.ReadFile("../../../" + file.path)
		if err != nil {
			t.Fatal(err)
		}
		matches := regexp.MustCompile(file.pattern).FindAllStringSubmatch(string(content), -1)
		if len(matches) == 0 {
			t.Errorf("nothing in %s matches %s", file.path, file.pattern)
			continue
		}
		if file.onlyFirst {
			matches = matches[:1]
		}
		for _, match := range matches {
			if match[1] != file.want {
				t.Errorf("%s has %q, but the release is %s", file.path, match[0], file.want)
			}
		}
	}
}

func TestEveryBuildNamesTheRelease(t *testing.T) {
	for moduleVersion, want := range map[string]string{
		"":                                     release,
		"(devel)":                              release,
		release:                                release,
		release + "+dirty":                     release + "+dirty",
		"v0.0.0-20260102030405-0123456789ab":   release + "+0123456789ab",
		"v0.3.1-0.20260102030405-0123456789ab": release + "+0123456789ab",
		"v0.3.1-0.20260102030405-0123456789ab+dirty": release + "+0123456789ab.dirty",
	} {
		if got := describe(moduleVersion); got != want {
			t.Errorf("the module version %q gives %s, want %s", moduleVersion, got, want)
		}
	}
}
