//go:build flux

// Package flux_test runs examples/flux with Flux's own source-, kustomize- and helm-controllers, as processes.
// It needs git, unprivileged user namespaces and, for its limit on stalls, two idle cores.
package flux_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

const (
	fluxNamespace = "flux-system"
	shardLabel    = "sharding.fluxcd.io/key"
)

// fluxDir is the folder that hack/flux.sh fills.
var fluxDir string

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	cmd := exec.Command(testbed.Path("hack/flux.sh"))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		fmt.Fprintln(os.Stderr, "building Flux's controllers:", err)
		os.Exit(1)
	}
	fluxDir = strings.TrimSpace(string(out))
	os.Exit(m.Run())
}

// site is a cluster with Signet, Flux's CRDs and a Git server. It starts with no controller and no Ring.
type site struct {
	*testbed.Cluster
	t        *testing.T
	overlay  overlay
	services *services
	git      *gitServer
	gate     *gate
	auditLog string
	// processes has what run has started, by user.
	processes map[string]*testbed.Process
	// pods is nil unless a recipe is run.
	pods *replicas.Set
	// bootstrap sets the rest.
	apps                []app
	appsRepo, fleetRepo *repository
	commits             *committer
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{
		t: t, auditLog: filepath.Join(t.TempDir(), "audit.log"),
		processes: map[string]*testbed.Process{},
	}
	var err error
	s.Cluster, err = testbed.Start(t.Context(), testbed.Options{
		CRDs: []string{
			filepath.Join(fluxDir, "config/source-controller/crd/bases"),
			filepath.Join(fluxDir, "config/kustomize-controller/crd/bases"),
			filepath.Join(fluxDir, "config/helm-controller/crd/bases"),
		},
		APIServerFlags: map[string]string{
			"audit-policy-file": testbed.Path("test/flux/testdata/audit-policy.yaml"), "audit-log-path": s.auditLog,
		},
	})
	testbed.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			s.logState()
		}
		testbed.Must(t, s.Stop())
	})
	server, err := s.StartServer(t.Context(), "--leader-elect=false")
	testbed.Must(t, err)
	s.processes["signet"] = server.Process
	s.kubectl("", "create", "namespace", fluxNamespace)
	s.kubectl("", "apply", "-f", testbed.Path("examples/flux/rbac.yaml"))
	s.overlay, s.services, s.git, s.gate = s.buildOverlay(), newServices(t), newGitServer(t), s.newGate()
	return s
}

func (s *site) kubectl(stdin string, args ...string) string {
	s.t.Helper()
	out, err := s.Kubectl(s.t.Context(), stdin, args...)
	testbed.Must(s.t, err)
	return out
}

// await is testbed.Eventually with time for one of Flux's Leases to run out as well.
func (s *site) await(check func() error) {
	s.t.Helper()
	for start := time.Now(); ; time.Sleep(250 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Since(start) > 3*time.Minute {
			s.t.Fatalf("still after three minutes: %v", err)
		}
	}
}

func (s *site) startedPods() []*replicas.Replica {
	if s.pods == nil {
		return nil
	}
	return s.pods.Started()
}

// logState logs what a failure is likely to be explained by.
func (s *site) logState() {
	for _, args := range [][]string{
		{"get", "gitrepositories,kustomizations,helmcharts,helmreleases", "-A", "-L", shardLabel},
		{"get", "rings", "-o", "jsonpath={.items[*].status}"},
	} {
		out, _ := s.Kubectl(context.Background(), "", args...)
		s.t.Log(out)
	}
	processes := maps.Clone(s.processes)
	for _, p := range s.startedPods() {
		processes[p.Name] = p.Process
	}
	for user, p := range processes {
		log := p.Log()
		s.t.Logf("the log of %s ends:\n%s", user, log[max(0, len(log)-1500):])
	}
}
