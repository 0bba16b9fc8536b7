//go:build release

package install

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// TestReleaseImage builds the Dockerfile with no engine and no registry. The build image is this
// machine's shell, with its Go and Go's caches mounted, and the base image is scratch.
func TestReleaseImage(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "signet-") // Not t.TempDir: buildah wants a short path, and the image's user must get in.
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(dir)) })
	testbed.Must(t, os.Chmod(dir, 0o755))
	tool := []string{"buildah", "--storage-driver=vfs", "--root=" + dir + "/images", "--runroot=" + dir + "/run"}
	buildah := func(args ...string) string {
		t.Helper()
		return output(t, "", nil, tool[0], slices.Concat(tool[1:], args)...)
	}

	builder := buildah("from", "scratch")
	for _, path := range append(regexp.MustCompile(`/\S+`).FindAllString(output(t, "", nil, "ldd", "/bin/sh"), -1),
		"/bin/sh") {
		content, err := filepath.EvalSymlinks(path)
		testbed.Must(t, err)
		buildah("copy", builder, content, path)
	}
	buildah("config", "--env=PATH=/host/GOROOT/bin", "--env=GOMODCACHE=/host/GOMODCACHE", "--env=GOCACHE=/host/GOCACHE",
		"--env=GOPROXY=off", "--env=TMPDIR=/run", builder)
	buildah("commit", builder, "localhost/builder")
	output(t, testbed.Path("."), nil, "go", "list", "-deps", "./cmd/server", "./cmd/signet-run") // Fills the module cache.
	flags := "--isolation=chroot --pull-never --build-arg=BUILD_IMAGE=localhost/builder --build-arg=BASE_IMAGE=scratch"
	for _, name := range []string{"GOROOT", "GOMODCACHE", "GOCACHE"} {
		flags += fmt.Sprintf(" --volume=%s:/host/%s", goEnv(t, name), name)
	}
	output(t, testbed.Path("."), []string{"TMPDIR=" + dir}, "make", "image", "CONTAINER_TOOL="+strings.Join(tool, " "),
		"IMAGE_FLAGS="+flags, "VERSION="+release)

	const image = "localhost/signet:dev"
	if user := buildah("inspect", "--type=image", "--format={{.OCIv1.Config.User}}", image); user != "65532:65532" {
		t.Errorf("the image runs as %q", user)
	}
	entrypoint := buildah("inspect", "--type=image", "--format={{index .OCIv1.Config.Entrypoint 0}}", image)
	container := buildah("from", "--pull-never", image)
	root := buildah("mount", container)
	for _, program := range []string{entrypoint, "/signet-run"} {
		requireTestedModules(t, filepath.Join(root, program))
		requireStatic(t, filepath.Join(root, program))
	}

	// As an init container does, with a volume that anyone may write to.
	volume := filepath.Join(dir, "volume")
	testbed.Must(t, errors.Join(os.Mkdir(volume, 0o777), os.Chmod(volume, 0o777)))
	buildah("run", "--isolation=chroot", "--volume="+volume+":/signet", container, "--", "/signet-run",
		"install", "/signet")
	requireVersion(t, filepath.Join(volume, "signet-run"), "--version")

	s := newSite(t, testbed.Namespace, nil)
	testbed.Must(t, os.Chmod(s.Dir, 0o755))
	run := slices.Concat(tool, []string{
		"run", "--isolation=chroot", "--volume=" + s.Dir + ":" + s.Dir + ":ro", container, "--", entrypoint,
	})
	requireVersion(t, append(run, "--version")...)
	s.kubectl(t, "apply", "-k", testbed.Path("config/default"))
	p := s.startPod(t, run...)
	defer p.Stop() //nolint:errcheck // buildah answers SIGTERM by killing the server, and reports that.
	s.runShop(t)
}

func requireStatic(t *testing.T, path string) {
	t.Helper()
	binary, err := elf.Open(path)
	testbed.Must(t, err)
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Errorf("%s is not static", filepath.Base(path))
	}
}
