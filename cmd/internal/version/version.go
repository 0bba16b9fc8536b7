// Package version says which build of Signet is running.
package version

import (
	"regexp"
	"runtime/debug"
	"strings"
)

// release is in the source, so that it is right however the programs are built. The chart and the changelog repeat it.
const release = "v0.3.0"

// revision matches the commit at the end of a pseudo-version.
var revision = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

// String returns the release. If Go recorded that the source is not the release's tag, the commit follows after a "+".
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return release
	}
	return describe(info.Main.Version)
}

func describe(moduleVersion string) string {
	var metadata []string
	moduleVersion, dirty := strings.CutSuffix(moduleVersion, "+dirty")
	if match := revision.FindStringSubmatch(moduleVersion); match != nil {
		metadata = append(metadata, match[1])
	}
	if dirty {
		metadata = append(metadata, "dirty")
	}
	if len(metadata) == 0 {
		return release
	}
	return release + "+" + strings.Join(metadata, ".")
}
