package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

func requirements(t *testing.T, file string) map[string]string {
	t.Helper()
	content, err := os.ReadFile(testbed.Path(file))
	testbed.Must(t, err)
	versions := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^\t(\S+) (v\S+)`).FindAllStringSubmatch(string(content), -1) {
		versions[match[1]] = match[2]
	}
	return versions
}

// One module at another version would have a first demo compile everything that imports it twice.
func TestDemoSharesModules(t *testing.T) {
	ours, demos := requirements(t, "go.mod"), requirements(t, "hack/demo/go.mod")
	if demos["k8s.io/client-go"] == "" {
		t.Fatal("hack/demo/go.mod does not require client-go")
	}
	for module, version := range demos {
		if want, shared := ours[module]; shared && version != want {
			t.Errorf("hack/demo has %s %s. Run: go -C hack/demo get %[1]s@%[3]s", module, version, want)
		}
	}
}

func TestDemoFindsProgramsThatServe(t *testing.T) {
	platform := runtime.GOOS + "-" + runtime.GOARCH
	store := func(version string) string { return "data/kubebuilder-envtest/k8s/" + version + "-" + platform + "/" }
	for name, test := range map[string]struct {
		// installed has what each program prints as its version.
		installed map[string]string
		want      []string
	}{
		"nothing": {},
		"KUBEBUILDER_ASSETS comes first, and PATH fills its gaps": {
			installed: map[string]string{
				"assets/kube-apiserver": "Kubernetes v1.34.3", "path/kube-apiserver": "Kubernetes v1.37.0",
				"path/etcd": "etcd Version: 3.6.5\nGo Version: go1.24.7",
			},
			want: []string{"path/etcd", "assets/kube-apiserver"},
		},
		"the newest in setup-envtest's store": {
			installed: map[string]string{
				store("1.35.9") + "kube-apiserver":  "Kubernetes v1.35.9",
				store("1.35.10") + "kube-apiserver": "Kubernetes v1.35.10",
			},
			want: []string{store("1.35.10") + "kube-apiserver"},
		},
		"too old, or broken": {
			installed: map[string]string{
				"path/kube-apiserver": "Kubernetes v1.33.9", "path/etcd": "etcd Version: 3.5.9",
				"path/kubectl": "Client Version: v1.33.0", "path/kube-controller-manager": "no version",
			},
		},
		"skew from the API server that was found": {
			installed: map[string]string{
				"path/kube-apiserver": "Kubernetes v1.37.2", "path/kube-controller-manager": "Kubernetes v1.38.0",
				"assets/kubectl": "Client Version: v1.35.0", "path/kubectl": "Client Version: v1.38.1",
			},
			want: []string{"path/kube-apiserver", "path/kubectl"},
		},
		"the demo's own links": {installed: map[string]string{"links/etcd": "etcd Version: 3.6.5"}},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			for path, version := range test.installed {
				path = filepath.Join(home, path)
				testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
				testbed.Must(t, os.WriteFile(path, []byte("#!/bin/sh\necho '"+version+"'\n"), 0o755))
			}
			cmd := exec.CommandContext(t.Context(), testbed.Path("hack/demo/find.sh"), "35", platform, home+"/links")
			cmd.Env = []string{
				"HOME=" + home, "XDG_DATA_HOME=" + home + "/data", "KUBEBUILDER_ASSETS=" + home + "/assets",
				"PATH=" + home + "/links:" + home + "/path:" + scriptTools(t),
			}
			out, err := cmd.Output()
			testbed.Must(t, err)
			var want strings.Builder
			for _, path := range test.want {
				want.WriteString(filepath.Base(path) + " " + filepath.Join(home, path) + "\n")
			}
			testbed.Equal(t, "the programs found", string(out), want.String())
		})
	}
}

// scriptTools returns a folder with only what find.sh runs, so that it finds none of this machine's Kubernetes.
func scriptTools(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"bash", "grep", "sed", "sort", "tr"} {
		path, err := exec.LookPath(name)
		testbed.Must(t, err)
		testbed.Must(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	return dir
}
