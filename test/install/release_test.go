//go:build release

package install

import (
	"cmp"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/test/testbed"
)

var (
	architectures = []string{"amd64", "arm64"}
	linux         = []string{"linux_amd64", "linux_arm64"}
	platforms     = map[string][]string{
		"signet-server":  linux,
		"signet-run":     linux,
		"kubectl-signet": append([]string{"darwin_amd64", "darwin_arm64", "windows_amd64"}, linux...),
	}
)

// release is a copy, outside the checkout, of the files that `make release` left in dist/.
type release struct {
	dir string
	// version has no "v".
	version string
}

func newRelease(t *testing.T) release {
	t.Helper()
	r := release{dir: t.TempDir(), version: chartVersion(t)}
	if err := os.CopyFS(r.dir, os.DirFS(testbed.Path("dist"))); err != nil {
		t.Fatalf("run make release first: %v", err)
	}
	return r
}

func chartVersion(t *testing.T) string {
	t.Helper()
	return matches(regexp.MustCompile(`(?m)^version: (.*)`), readFile(t, "charts/signet/Chart.yaml"))[0]
}

func (r release) image() string {
	return cmp.Or(os.Getenv("IMAGE_REPOSITORY"), "localhost/signet") + ":v" + r.version
}

func (r release) archive(program, platform string) string {
	return fmt.Sprintf("%s_%s_%s.tar.gz", program, r.version, platform)
}

func (r release) imageArchive(arch string) string {
	return fmt.Sprintf("signet-image_%s_linux_%s.tar", r.version, arch)
}

func (r release) read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(r.dir, name))
	testbed.Must(t, err)
	return content
}

// unpack returns the path of the program in an archive.
func (r release) unpack(t *testing.T, program, platform string) string {
	t.Helper()
	dir, name := t.TempDir(), binaryName(program, platform)
	output(t, dir, nil, "tar", "-xzf", filepath.Join(r.dir, r.archive(program, platform)), name, "LICENSE")
	return filepath.Join(dir, name)
}

func binaryName(program, platform string) string {
	if strings.HasPrefix(platform, "windows") {
		return program + ".exe"
	}
	return program
}

func output(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	out, err := command(dir, env, name, args...)
	testbed.Must(t, err)
	return strings.TrimSpace(out)
}

func goEnv(t *testing.T, name string) string {
	t.Helper()
	return output(t, "", nil, "go", "env", name)
}

// requireVersion allows for the commit that follows the version in a build of an untagged checkout.
func requireVersion(t *testing.T, program ...string) {
	t.Helper()
	printed := output(t, "", nil, program[0], slices.Concat(program[1:], []string{"--version"})...)
	version, _, _ := strings.Cut(printed, "+")
	testbed.Equal(t, "the version of "+program[len(program)-1], version, "v"+chartVersion(t))
}

// requireTestedModules checks that a binary was built with the versions in go.mod, which the tests use.
func requireTestedModules(t *testing.T, binary string) {
	t.Helper()
	info, err := buildinfo.ReadFile(binary)
	testbed.Must(t, err)
	required := readFile(t, "go.mod")
	for _, dep := range info.Deps {
		if !strings.Contains(required, dep.Path+" "+dep.Version) {
			t.Errorf("%s has %s %s, which is not in go.mod", filepath.Base(binary), dep.Path, dep.Version)
		}
	}
}

func TestReleaseFiles(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	want := []string{
		"install.yaml", "krew.yaml", "signet-" + r.version + ".tgz", "signet-manifests_" + r.version + ".tar.gz",
	}
	for _, arch := range architectures {
		want = append(want, r.imageArchive(arch))
	}
	for program, platforms := range platforms {
		for _, platform := range platforms {
			want = append(want, r.archive(program, platform), r.archive(program, platform)+".spdx.json")
			r.checkProgram(t, program, platform)
		}
	}
	slices.Sort(want)
	report := output(t, r.dir, nil, "sha256sum", "--check", "checksums.txt")
	checked := matches(regexp.MustCompile(`(?m)^(.*): OK$`), report)
	slices.Sort(checked)
	testbed.Equal(t, "the files in checksums.txt", strings.Join(checked, "\n"), strings.Join(want, "\n"))
	entries, err := os.ReadDir(r.dir)
	testbed.Must(t, err)
	testbed.Equal(t, "the number of files beside checksums.txt", len(entries)-1, len(want))
	r.checkKrewManifest(t)
}

// checkProgram checks that an archive has a program for its platform, and that its bill of materials is complete.
func (r release) checkProgram(t *testing.T, program, platform string) {
	t.Helper()
	binary := r.unpack(t, program, platform)
	requireTestedModules(t, binary)
	if platform == runtime.GOOS+"_"+runtime.GOARCH {
		requireVersion(t, binary)
	}
	info, err := buildinfo.ReadFile(binary)
	testbed.Must(t, err)
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	testbed.Equal(t, "the platform of "+program, settings["GOOS"]+"_"+settings["GOARCH"], platform)

	type spdxPackage struct{ Name, VersionInfo string }
	var bill struct{ Packages []spdxPackage }
	testbed.Must(t, json.Unmarshal(r.read(t, r.archive(program, platform)+".spdx.json"), &bill))
	for _, dep := range info.Deps {
		if !slices.Contains(bill.Packages, spdxPackage{dep.Path, dep.Version}) {
			t.Errorf("the bill of materials of %s for %s lacks %s %s", program, platform, dep.Path, dep.Version)
		}
	}
}

func (r release) checkKrewManifest(t *testing.T) {
	t.Helper()
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct {
				Selector         metav1.LabelSelector
				URI, SHA256, Bin string
			}
		}
	}
	testbed.Must(t, yaml.Unmarshal(r.read(t, "krew.yaml"), &manifest))
	testbed.Equal(t, "krew's version", manifest.Spec.Version, "v"+r.version)
	testbed.Equal(t, "krew's platforms", len(manifest.Spec.Platforms), len(platforms["kubectl-signet"]))
	for _, entry := range manifest.Spec.Platforms {
		platform := entry.Selector.MatchLabels["os"] + "_" + entry.Selector.MatchLabels["arch"]
		archive := r.archive("kubectl-signet", platform)
		testbed.Equal(t, "krew's archive", filepath.Base(entry.URI), archive)
		testbed.Equal(t, "krew's program", entry.Bin, binaryName("kubectl-signet", platform))
		testbed.Must(t, testbed.Contains(string(r.read(t, "checksums.txt")), entry.SHA256+"  "+archive))
	}
}

// TestReleaseInstalls follows docs/install.md in a folder that has nothing but a release's files.
func TestReleaseInstalls(t *testing.T) {
	t.Parallel()
	for _, install := range []string{"helm install", "apply -f install.yaml"} {
		t.Run(install, func(t *testing.T) {
			r := newRelease(t)
			s := newSite(t, testbed.Namespace, nil)
			s.releaseFiles = r.dir
			s.runDocumented(t, "sha256sum")
			testbed.Must(t, testbed.Contains(s.runDocumented(t, "kubectl signet --version"), "v"+r.version))
			s.runDocumented(t, install)
			s.requireImage(t, r.image())

			p := s.startPod(t, r.container(t).command(t, s.Dir, "/signet-server")...)
			defer p.Stop() //nolint:errcheck // buildah answers SIGTERM by killing the server, and reports that.
			s.showFirstStamp(t)
			testbed.Must(t, testbed.Contains(s.shell(t, r.dir, "kubectl signet explain -n shop service/storefront"), "135"))
			s.runDocumented(t, "kubectl delete rings --all")
			s.requireUnstamped(t)
		})
	}
}

func (s *site) requireImage(t *testing.T, want string) {
	t.Helper()
	pod := get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Template.Spec
	testbed.Equal(t, "the server's image", pod.Containers[0].Image, want)
}
