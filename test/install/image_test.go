//go:build release

package install

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// container is the release's image for this machine, ready for buildah to run with no engine.
type container struct {
	buildah []string
	name    string
}

func (r release) container(t *testing.T) container {
	t.Helper()
	dir := openDir(t)
	buildah := []string{"buildah", "--storage-driver=vfs", "--root=" + dir + "/images", "--runroot=" + dir + "/run"}
	from := []string{"from", "--quiet", "docker-archive:" + r.imageArchive(runtime.GOARCH)}
	return container{buildah, output(t, r.dir, nil, buildah[0], slices.Concat(buildah[1:], from)...)}
}

// command returns the command line that runs a program of the image, as its user, with a folder of the host's.
func (c container) command(t *testing.T, volume, program string) []string {
	t.Helper()
	testbed.Must(t, os.Chmod(volume, 0o777))
	return slices.Concat(c.buildah,
		[]string{"run", "--isolation=chroot", "--volume=" + volume + ":" + volume, c.name, "--", program})
}

// openDir is t.TempDir with a short path, which buildah wants, and a way in for the image's user.
func openDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "signet-")
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(dir)) })
	testbed.Must(t, os.Chmod(dir, 0o755))
	return dir
}

func TestReleaseImagesHoldTheArchivesPrograms(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	for _, arch := range architectures {
		image := release{dir: t.TempDir()}
		output(t, image.dir, nil, "tar", "-xf", filepath.Join(r.dir, r.imageArchive(arch)))
		var manifests []struct {
			Config           string
			RepoTags, Layers []string
		}
		testbed.Must(t, json.Unmarshal(image.read(t, "manifest.json"), &manifests))
		testbed.Equal(t, "the image's names", strings.Join(manifests[0].RepoTags, " "), r.image())

		var config struct {
			Architecture string
			Config       struct {
				User       string
				Entrypoint []string
			}
		}
		testbed.Must(t, json.Unmarshal(image.read(t, manifests[0].Config), &config))
		testbed.Equal(t, "the architecture", config.Architecture, arch)
		testbed.Equal(t, "the user", config.Config.User, "65532:65532")
		testbed.Equal(t, "the entrypoint", strings.Join(config.Config.Entrypoint, " "), "/signet-server")

		for _, layer := range manifests[0].Layers {
			output(t, image.dir, nil, "tar", "-xf", layer)
		}
		for _, program := range []string{"signet-server", "signet-run"} {
			archived, err := os.ReadFile(r.unpack(t, program, "linux_"+arch))
			testbed.Must(t, err)
			if !bytes.Equal(image.read(t, program), archived) {
				t.Errorf("%s for %s differs between the image and the archive", program, arch)
			}
		}
	}
}

// TestReleaseImageInstallsTheLauncher does what an init container does.
func TestReleaseImageInstallsTheLauncher(t *testing.T) {
	t.Parallel()
	volume := openDir(t)
	launcher := newRelease(t).container(t).command(t, volume, "/signet-run")
	output(t, "", nil, launcher[0], slices.Concat(launcher[1:], []string{"install", volume})...)
	requireVersion(t, filepath.Join(volume, "signet-run"))
}
