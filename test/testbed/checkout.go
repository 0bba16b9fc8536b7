package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Path returns the absolute form of a path within the checkout.
func Path(relative string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", relative)
}

func assetsDir(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, Path("hack/controlplane.sh"))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("getting the control plane's binaries: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

var built sync.Map // package → func() (string, error)

// Build compiles a command of the checkout, such as "./cmd/server", and returns its path. It builds
// with the race detector if the calling program was built with it.
func Build(ctx context.Context, pkg string) (string, error) {
	once, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		args, dir := []string{"build"}, "bin"
		if info, ok := debug.ReadBuildInfo(); ok &&
			slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			args, dir = append(args, "-race"), "bin/race"
		}
		if strings.HasPrefix(pkg, "./test/") {
			dir = filepath.Join(dir, filepath.Dir(pkg)) // Several tests have a program of the same name.
		}
		// A stable path lets Go skip the link when nothing has changed.
		path := Path(filepath.Join(dir, filepath.Base(pkg)))
		unlock, err := lock(path + ".lock")
		if err != nil {
			return "", err
		}
		defer unlock()
		cmd := exec.CommandContext(ctx, "go", append(args, "-ldflags=-w", "-o", path, pkg)...)
		cmd.Dir = Path(".")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
		}
		return path, nil
	}))
	return once.(func() (string, error))()
}

// lock keeps test packages, which run in parallel, from writing one binary at once.
func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() { _ = file.Close() }, syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
}
