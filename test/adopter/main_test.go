// Package adopter checks what sharding does to examples/websites, a module of its own that is laid
// out as kubebuilder's projects are. The project's Ring has a fixed name and its replicas watch
// every namespace, so the tests that run replicas take turns.
package adopter

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) {
	opts := testbed.Options{Bare: true, CRDs: []string{filepath.Join(project, "config/crd/bases")}}
	testbed.Main(m, opts, func(ctx context.Context, c *testbed.Cluster) error {
		cluster = c
		if _, err := c.Kubectl(ctx, "", "create", "namespace", testbed.Namespace); err != nil {
			return err
		}
		_, err := c.Kubectl(ctx, "", "apply", "-k", filepath.Join(project, "config/default"))
		return err
	})
}

func kubectl(t *testing.T, args ...string) {
	t.Helper()
	_, err := cluster.Kubectl(context.Background(), "", args...) // Clean-ups call this after t.Context has ended.
	testbed.Must(t, err)
}

// build compiles the project, or a copy of it.
func build(t *testing.T, dir string) string {
	t.Helper()
	binary := filepath.Join(dir, "bin/manager")
	mustRun(t, dir, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, "./cmd")
	return binary
}

// startReplicas runs a binary n times with the project's own rights, and waits until each is ready.
func startReplicas(t *testing.T, binary string, n int) (replicas []*testbed.Process) {
	t.Helper()
	credentials, err := cluster.ServiceAccount(t.Context(), "default", "websites-manager")
	testbed.Must(t, err)
	kubeconfig, err := cluster.WriteKubeconfig(credentials)
	testbed.Must(t, err)
	probes, err := testbed.FreeAddresses(n)
	testbed.Must(t, err)
	for _, probe := range probes {
		replica, err := cluster.Run(binary,
			"--kubeconfig="+kubeconfig, "--health-probe-bind-address="+
				probe, "--zap-encoder=json", "--zap-time-encoding=rfc3339nano")
		testbed.Must(t, err)
		stopAfterTest(t, replica)
		replicas = append(replicas, replica)
	}
	for _, probe := range probes {
		testbed.Eventually(t, func() error {
			response, err := http.Get("http://" + probe + "/readyz")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			return testbed.Contains(response.Status, "200")
		})
	}
	return replicas
}

func stopAfterTest(t *testing.T, p *testbed.Process) {
	t.Cleanup(func() {
		if err := p.Stop(); err != nil {
			t.Errorf("process %d: %v", p.PID(), err)
		}
		if t.Failed() {
			var log []string
			for line := range strings.Lines(p.Log()) {
				if !strings.Contains(line, `"level":"debug"`) {
					log = append(log, line[:min(len(line)-1, 500)])
				}
			}
			t.Logf("the log of %s ends:\n%s", filepath.Base(p.LogPath()), strings.Join(log[max(0, len(log)-20):], "\n"))
		}
	})
}

// installSignet applies Signet's CRD and RBAC, and starts a server.
func installSignet(t *testing.T) *testbed.Server {
	t.Helper()
	kubectl(t, "apply", "--server-side", "-k", testbed.Path("config/crd"))
	t.Cleanup(func() {
		// The server has stopped by now, so it cannot finalize a Ring. This fails if the test left none.
		_, _ = cluster.Kubectl(context.Background(), "", "patch", "ring", "websites", "--type=merge",
			`--patch={"metadata":{"finalizers":null}}`)
		kubectl(t, "delete", "mutatingwebhookconfiguration", "websites.signet.dev", "--ignore-not-found")
		deleteRingCRD(t)
	})
	kubectl(t, "apply", "--server-side", "-k", testbed.Path("config/rbac"))
	testbed.Eventually(t, func() error { return cluster.Client.List(t.Context(), &v1alpha1.RingList{}) })
	return startServer(t)
}

func startServer(t *testing.T) *testbed.Server {
	t.Helper()
	server, err := cluster.StartServer(t.Context())
	testbed.Must(t, err)
	stopAfterTest(t, server.Process)
	return server
}

// applyRing applies the project's Ring, and waits until that many replicas share it.
func applyRing(t *testing.T, replicas int) {
	t.Helper()
	kubectl(t, "apply", "-f", filepath.Join(project, "config/signet"))
	testbed.Eventually(t, func() error {
		ring := &v1alpha1.Ring{}
		if err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: "websites"}, ring); err != nil {
			return err
		}
		if err := testbed.SharedEvenly(ring, replicas); err != nil {
			return fmt.Errorf("%w, and the conditions are %+v", err, ring.Status.Conditions)
		}
		return nil
	})
}

func deleteRing(t *testing.T) {
	t.Helper()
	kubectl(t, "delete", "ring", "websites", "--timeout=1m")
}

func deleteRingCRD(t *testing.T) {
	t.Helper()
	kubectl(t, "delete", "crd", "rings.signet.dev", "--ignore-not-found", "--timeout=1m")
}
