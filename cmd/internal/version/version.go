// Package version says which build of Signet is running.
package version

import "runtime/debug"

// version is set by the linker in release builds.
var version string

// String returns the release, the module version under go install, or "devel".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
