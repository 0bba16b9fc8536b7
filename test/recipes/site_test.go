//go:build recipes

// Package recipes_test runs the recipes for cert-manager and external-secrets, with those controllers as processes.
package recipes_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var programs = flag.String("programs", "", "a folder like the one that the build script prints, to try another version")

// patience is enough for a dead replica's Lease to run out, and for the work that has waited for it.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// recipe says how to run one folder of examples.
type recipe struct {
	// name is that of the folder, the build script, the chart, the Ring, the namespace and the sharded Deployment.
	name string
	// entrypoint is the program's path in its image, and program its name in the build script's folder.
	entrypoint, program string
	// listeners are the flags for the ports that the chart leaves at their defaults.
	listeners []string
	// needsKubeconfigFlag is whether the program ignores $KUBECONFIG.
	needsKubeconfigFlag bool
	// forgets is whether the child goes on running when it loses partitions.
	forgets bool
	// alsoWrites has the resources outside the Ring that a sharded replica may write.
	alsoWrites []string
}

// site is a cluster with Signet, a recipe's Ring and roles, and its Deployments' Pods but for the sharded ones.
type site struct {
	*testbed.Cluster
	recipe
	t           *testing.T
	programsDir string
	auditLog    string
	*fleet
}

func newSite(t *testing.T, r recipe) *site {
	t.Helper()
	s := &site{recipe: r, t: t, programsDir: *programs, auditLog: filepath.Join(t.TempDir(), "audit.log")}
	if s.programsDir == "" {
		s.programsDir = strings.TrimSpace(output(t, testbed.Path("hack/"+r.name+".sh")))
	}
	var err error
	s.Cluster, err = testbed.Start(t.Context(), testbed.Options{
		CRDs: []string{filepath.Join(s.programsDir, "deploy/crds")},
		APIServerFlags: map[string]string{
			"audit-policy-file": testbed.Path("test/recipes/testdata/audit-policy.yaml"), "audit-log-path": s.auditLog,
		},
	})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Stop()) })
	_, err = s.StartServer(t.Context(), "--leader-elect=false")
	testbed.Must(t, err)

	s.kubectl("", "create", "namespace", r.name)
	install := s.renderInstall()
	s.kubectl(strings.Join(install.rights, "\n---\n"), "apply", "-f", "-")
	s.kubectl("", "apply", "-f", s.example("rbac.yaml"), "-f", s.example("ring.yaml"))
	for _, condition := range []string{v1alpha1.ConditionReachable, v1alpha1.ConditionBackfilled} {
		s.kubectl("", "wait", "ring/"+r.name, "--for=condition="+condition, "--timeout=1m")
	}
	s.fleet = s.startFleet(install.deployments)
	return s
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func (s *site) example(file string) string {
	return testbed.Path(filepath.Join("examples", s.name, file))
}

func (s *site) kubectl(stdin string, args ...string) string {
	s.t.Helper()
	out, err := s.Kubectl(s.t.Context(), stdin, args...)
	testbed.Must(s.t, err)
	return out
}

func (s *site) await(check func() error) {
	s.t.Helper()
	testbed.Must(s.t, testbed.WaitFor(s.t.Context(), patience, check))
}

func (s *site) create(manifest string) *unstructured.Unstructured {
	s.t.Helper()
	obj := &unstructured.Unstructured{}
	testbed.Must(s.t, yaml.Unmarshal([]byte(manifest), obj))
	testbed.Must(s.t, s.Client.Create(s.t.Context(), obj, client.FieldValidation("Strict")))
	return obj
}

func (s *site) ring() *v1alpha1.Ring {
	s.t.Helper()
	ring := &v1alpha1.Ring{}
	testbed.Must(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Name: s.name}, ring))
	return ring
}
