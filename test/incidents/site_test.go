// Package incidents stages what goes wrong with a control plane in production, around real servers, members and
// launchers. Each test has a control plane of its own, and logs how long the recovery took.
package incidents

import (
	"errors"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// patience is far above each target, so that a busy machine fails no test.
	patience = 3 * time.Minute
	anyPort  = "127.0.0.1:0"
)

var logsFlag = flag.Bool("logs", false, "Show the programs' logs even if a test passes.")

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// site is a control plane and the programs that run against it.
type site struct {
	*testbed.Cluster
	t *testing.T
	// flags go to every server, member and launcher.
	flags      []string
	historyDir string
	history    *history.Writer
	// service is the webhook's. endpoints has the address of each server behind it.
	service     *testbed.Proxy
	endpoints   map[string]string
	endpointsMu sync.Mutex
	edits       int
}

func newSite(t *testing.T, flags ...string) *site {
	t.Parallel()
	cluster, err := testbed.Start(t.Context(), testbed.Options{})
	testbed.Must(t, err)
	// On SIGTERM each would wait for its clients to leave.
	plane := &cluster.Env.ControlPlane
	plane.GetAPIServer().StopTimeout = 3 * time.Second
	s := &site{Cluster: cluster, t: t, flags: flags, historyDir: t.TempDir()}
	t.Cleanup(func() { testbed.Must(t, errors.Join(testbed.Halt(plane.GetAPIServer()), cluster.Stop())) })
	s.service, s.endpoints = s.newProxy(), map[string]string{}
	s.history, err = history.NewWriter(s.historyDir, "harness")
	testbed.Must(t, err)
	_, err = s.Kubectl(t.Context(), "", "apply", "-f", "testdata/setup.yaml")
	testbed.Must(t, err)
	return s
}

// await waits for a condition, and logs how long after a moment it came to hold.
func (s *site) await(what string, since time.Time, check func() error) {
	s.t.Helper()
	if err := testbed.WaitFor(s.t.Context(), patience, check); err != nil {
		s.t.Fatalf("%s: %v", what, err)
	}
	s.t.Logf("%s after %s", what, time.Since(since).Round(time.Second/10))
}

func (s *site) newProxy(backends ...string) *testbed.Proxy {
	proxy, err := testbed.NewProxy(backends...)
	testbed.Must(s.t, err)
	s.t.Cleanup(proxy.Close)
	return proxy
}

// route changes a program's way to the API server.
type route func(*rest.Config)

func direct(*rest.Config) {}

func through(proxy *testbed.Proxy) route {
	return func(config *rest.Config) { config.Host = "https://" + proxy.Address() }
}

func (s *site) kubeconfigFlag(namespace, account string, via route) string {
	config, err := s.ServiceAccount(s.t.Context(), namespace, account)
	testbed.Must(s.t, err)
	via(config)
	path, err := s.WriteKubeconfig(config)
	testbed.Must(s.t, err)
	return "--kubeconfig=" + path
}

func (s *site) build(pkg string) string {
	path, err := testbed.Build(s.t.Context(), pkg)
	testbed.Must(s.t, err)
	return path
}

func (s *site) startServer(name string, via route) *container {
	certs, err := s.CertDir()
	testbed.Must(s.t, err)
	kubeconfig := s.kubeconfigFlag(testbed.Namespace, "signet-server", via)
	return s.keepRunning(name, s.build("./cmd/server"), func(string) []string {
		// The port is chosen at each start, because an outgoing connection can take one that is free.
		webhook, err := testbed.FreeAddresses(1)
		if err != nil {
			s.t.Error(err)
			return nil
		}
		s.endpointsMu.Lock()
		defer s.endpointsMu.Unlock()
		s.endpoints[name] = webhook[0]
		s.service.SetBackends(slices.Collect(maps.Values(s.endpoints))...)
		return []string{
			kubeconfig, "--namespace=" + testbed.Namespace, "--log-format=text", "--webhook-cert-path=" + certs,
			"--webhook-bind-address=" + webhook[0], "--health-probe-bind-address=" + anyPort,
			"--webhook-url=https://" + s.service.Address(),
		}
	})
}

// startServers returns a leader and a standby.
func (s *site) startServers(via route) []*container {
	leader := s.startServer("leader", via)
	testbed.Eventually(s.t, func() error { return testbed.Contains(strings.ToLower(leader.log()), "acquired lease") })
	return []*container{leader, s.startServer("standby", via)}
}

func (s *site) startMember(name string, via route, flags ...string) *container {
	kubeconfig := s.kubeconfigFlag(libraryRing, "member", via)
	return s.keepRunning(name, s.build("./test/chaos/member"), func(process string) []string {
		return append([]string{kubeconfig, "--ring=" + libraryRing, "--name=" + process, "--history=" + s.historyDir},
			flags...)
	})
}

func (s *site) startLauncher(name string) *container {
	kubeconfig, child := s.kubeconfigFlag(libraryRing, "member", direct), s.build("./test/chaos/child")
	return s.keepRunning(name, s.build("./cmd/signet-run"), func(process string) []string {
		return []string{
			kubeconfig, "--ring=" + launcherRing, "--name=" + process, "--",
			child, kubeconfig, "--selector={selector}", "--container=" + process, "--history=" + s.historyDir,
		}
	})
}

// checkHistory has the chaos run's checker look for two workers on one object.
func (s *site) checkHistory() checker.Coverage {
	s.t.Helper()
	records, err := history.Read(s.historyDir)
	testbed.Must(s.t, err)
	verdict, coverage := checker.History(records)
	if len(verdict) > 0 {
		s.t.Error(verdict)
	}
	return coverage
}
