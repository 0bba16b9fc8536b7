// Package install tests what is shipped, as it is shipped, on a real control plane with
// cert-manager's own controllers. The tests stand in for the kubelet and for kube-proxy.
//
// Those that need helm or promtool have the build tag "install": run make test-install. Those that
// install a release have the tag "release": run make test-release.
package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

const prometheusOperator = "github.com/prometheus-operator/prometheus-operator@v0.92.1"

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

// site is a cluster without Signet. Each test has its own, because a cluster has room for one installation.
type site struct {
	*testbed.Cluster
	network *network
	// namespace is where Signet is installed.
	namespace string
	// releaseFiles is the folder in which the commands of docs/install.md run, if the test installs a release.
	releaseFiles string
}

// newSite starts a site with cert-manager and the Prometheus Operator's CRDs.
func newSite(t *testing.T, namespace string, apiServerFlags map[string]string) *site {
	t.Helper()
	certManager, err := buildCertManager()
	testbed.Must(t, err)
	crds, err := foreignCRDs()
	testbed.Must(t, err)

	s := newPlainSite(t, namespace, apiServerFlags, crds...)
	_, err = s.Run(certManager, s.Kubeconfig)
	testbed.Must(t, err)
	return s
}

func newPlainSite(t *testing.T, namespace string, apiServerFlags map[string]string, crds ...string) *site {
	t.Helper()
	s := &site{network: newNetwork(t), namespace: namespace}
	flags := map[string]string{"egress-selector-config-file": s.network.egressConfig}
	maps.Copy(flags, apiServerFlags)
	var err error
	s.Cluster, err = testbed.Start(t.Context(), testbed.Options{Bare: true, CRDs: crds, APIServerFlags: flags})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Stop()) })
	s.network.serve(t, s.Client)
	return s
}

var buildCertManager = sync.OnceValues(func() (string, error) {
	path := testbed.Path("bin/certmanager")
	_, err := command(testbed.Path("hack/certmanager"), nil, "go", "build", "-ldflags=-w", "-o", path, ".")
	return path, err
})

var foreignCRDs = sync.OnceValues(func() ([]string, error) {
	var certManager, prometheus struct{ Dir string }
	download := func(dir, module string, into *struct{ Dir string }) error {
		out, err := command(dir, nil, "go", "mod", "download", "-json", module)
		return errors.Join(err, json.Unmarshal([]byte(out), into))
	}
	err := errors.Join(
		download(testbed.Path("hack/certmanager"), "github.com/cert-manager/cert-manager", &certManager),
		download(os.TempDir(), prometheusOperator, &prometheus))
	return []string{
		filepath.Join(certManager.Dir, "deploy/crds"),
		filepath.Join(prometheus.Dir, "example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml"),
		filepath.Join(prometheus.Dir, "example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml"),
	}, err
})

// kubectl runs kubectl as the administrator, and fails the test if that fails.
func (s *site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := s.Kubectl(t.Context(), "", args...)
	testbed.Must(t, err)
	return out
}

// get waits for an object in Signet's namespace, or a cluster-scoped one, and reads it into obj.
func get[T client.Object](t *testing.T, s *site, name string, obj T) T {
	t.Helper()
	testbed.Eventually(t, func() error {
		return s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, obj)
	})
	return obj
}

// awaitOutput runs kubectl until it prints want.
func (s *site) awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		out, err := s.Kubectl(t.Context(), "", args...)
		if err == nil && !strings.Contains(out, want) {
			err = fmt.Errorf("kubectl %s printed no %q:\n%s", strings.Join(args, " "), want, out)
		}
		return err
	})
}

// command runs a program in dir, with more environment, and returns its standard output.
func command(dir string, env []string, name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

func readFile(t *testing.T, relative string) string {
	t.Helper()
	content, err := os.ReadFile(testbed.Path(relative))
	testbed.Must(t, err)
	return string(content)
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// parse returns the objects of a manifest by "Kind/name".
func parse(t *testing.T, manifest string) map[string]*unstructured.Unstructured {
	t.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		obj := &unstructured.Unstructured{}
		err := decoder.Decode(&obj.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		testbed.Must(t, err)
		if obj.Object != nil {
			objects[obj.GetKind()+"/"+obj.GetName()] = obj
		}
	}
}
