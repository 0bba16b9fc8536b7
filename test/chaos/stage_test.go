//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	servers       = 2
	members       = 4
	launchers     = 3
	leaseDuration = 3 * time.Second

	serverPackage   = "./cmd/server"
	memberPackage   = "./test/chaos/member"
	launcherPackage = "./cmd/signet-run"
	childPackage    = "./test/chaos/child"
)

// binaries are the programs under test.
type binaries struct {
	server, member, launcher, child string
	// env has extra environment variables, as NAME=value.
	env []string
	// memberFlags are added to each member's and child's, and launcherFlags to each launcher's.
	memberFlags, launcherFlags []string
	// launcherMode, if set, is that of all launchers.
	launcherMode *launcherMode
}

// build compiles the programs. They must not have the race detector, which would slow them past their leases.
func build(t *testing.T) binaries {
	path := func(pkg string) string {
		built, err := testbed.Build(t.Context(), pkg)
		testbed.Must(t, err)
		return built
	}
	return binaries{
		server: path(serverPackage), member: path(memberPackage), launcher: path(launcherPackage), child: path(childPackage),
	}
}

// stage is a cluster with its servers, members and Rings running.
type stage struct {
	*testbed.Cluster
	binaries
	t *testing.T
	// dir holds the history and the logs. It is kept if the test fails.
	dir     string
	history *history.Writer

	service *service
	servers []*replica
	rings   []*ring
	// faults waits for the faults that have begun and not yet ended.
	faults   sync.WaitGroup
	rotating sync.Mutex
	pods     atomic.Int64
	// acting is shared by the users' steps, and held by a restore of etcd. restored is when the latest ended.
	acting   sync.RWMutex
	restored atomic.Pointer[time.Time]
}

func newStage(t *testing.T, programs binaries, rings []string) *stage {
	ctx := t.Context()
	s := &stage{t: t, binaries: programs, rings: newRings(rings)}
	var err error
	s.dir, err = os.MkdirTemp("", "signet-chaos-")
	testbed.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The history and the logs are in %s", s.dir)
		} else {
			testbed.Must(t, os.RemoveAll(s.dir))
		}
	})
	s.history, err = history.NewWriter(s.dir, "harness")
	testbed.Must(t, err)

	s.Cluster, err = testbed.Start(ctx, testbed.Options{})
	testbed.Must(t, err)
	// On SIGTERM the API server would wait a minute for a response that a cut link is not reading.
	s.Env.ControlPlane.GetAPIServer().StopTimeout = 3 * time.Second
	t.Cleanup(func() { testbed.Must(t, errors.Join(testbed.Halt(s.Env.ControlPlane.GetAPIServer()), s.Stop())) })
	_, err = s.Kubectl(ctx, "", "apply", "-f", "testdata/setup.yaml")
	testbed.Must(t, err)

	s.service, err = newService()
	testbed.Must(t, err)
	t.Cleanup(func() { _ = s.service.Close() })
	certs, err := s.issueCertificate()
	testbed.Must(t, err)
	for i := range servers {
		name := fmt.Sprintf("server%d", i)
		testbed.Must(t, s.mount(name, certs))
		r := &replica{name: name, mayExit: true}
		r.pod.Store(s.newPod(testbed.Namespace, ""))
		s.servers = append(s.servers, s.startReplica(r, testbed.Namespace, "signet-server", s.launchServer))
	}
	for _, r := range s.rings {
		switch r.name {
		case libraryRing:
			s.startMembers(r, "member", s.launchMember)
		case launcherRing:
			s.startMembers(r, "launcher", s.launchLauncher)
		}
	}
	for _, r := range s.rings {
		testbed.Must(t, s.Client.Create(ctx, r.manifest()))
	}
	for _, r := range s.rings {
		testbed.Eventually(t, func() error { return r.healthy(ctx, s.Client) })
	}
	var observers sync.WaitGroup
	t.Cleanup(observers.Wait)
	for _, r := range s.rings {
		observers.Go(func() { r.observe(ctx, s.Client, s.history) })
		if !r.builtin {
			observers.Go(func() { r.observeHolders(ctx, s.Client, s.history) })
			testbed.Must(t, r.createUnedited(ctx, s.Client))
		}
	}
	t.Cleanup(s.faults.Wait)
	return s
}

func (s *stage) startMembers(of *ring, prefix string, launch launchFunc) {
	ctx, namespace := s.t.Context(), of.leaseNamespace
	for i := range of.replicas + 1 {
		r := &replica{name: fmt.Sprint(prefix, i), number: i}
		testbed.Must(s.t, s.Client.Create(ctx, &corev1.ServiceAccount{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: r.name},
		}))
		testbed.Must(s.t, s.allowListing(ctx, namespace, r.name, true))
		if i < of.replicas {
			r.pod.Store(s.newPod(namespace, of.revision))
		}
		of.members = append(of.members, s.startReplica(r, namespace, r.name, launch))
	}
}

func (s *stage) startReplica(r *replica, namespace, account string, launch launchFunc) *replica {
	t := s.t
	config, err := s.ServiceAccount(t.Context(), namespace, account)
	testbed.Must(t, err)
	r.link, err = newLink(s.Config)
	testbed.Must(t, err)
	t.Cleanup(r.link.server.Close)
	t.Cleanup(r.link.front.Close)
	config, err = r.link.through(config)
	testbed.Must(t, err)
	r.kubeconfig, err = s.WriteKubeconfig(config)
	testbed.Must(t, err)

	var supervisor sync.WaitGroup
	supervisor.Go(func() { s.supervise(t.Context(), r, launch) })
	t.Cleanup(supervisor.Wait)
	return r
}

func (s *stage) launch(env []string, program string, args ...string) (*testbed.Process, error) {
	// env replaces itself with the program, so signals reach the program.
	return s.Run("env", slices.Concat(s.env, env, []string{program}, args)...)
}

// launchServer does not use Cluster.StartServer, which waits for readiness: faults strike during
// start-up too, and servers start while the API server is down.
func (s *stage) launchServer(ctx context.Context, r *replica, _ string, env []string) (*testbed.Process, error) {
	addresses, err := testbed.FreeAddresses(2)
	if err != nil {
		return nil, err
	}
	go s.service.follow(ctx, addresses[0], addresses[1])
	return s.launch(env, s.server, "--kubeconfig="+r.kubeconfig, "--namespace="+testbed.Namespace, "--log-format=text",
		"--webhook-bind-address="+addresses[0], "--health-probe-bind-address="+addresses[1],
		"--webhook-url=https://"+s.service.Addr().String(), "--webhook-cert-path="+s.mountPoint(r.name),
		"--lease-duration="+leaseDuration.String())
}

func (s *stage) launchMember(_ context.Context, r *replica, name string, env []string) (*testbed.Process, error) {
	return s.launch(env, s.member,
		append([]string{"--kubeconfig=" + r.kubeconfig, "--ring=" + libraryRing, "--name=" + name,
			"--history=" + s.dir, "--lease-duration=" + leaseDuration.String()}, s.memberFlags...)...)
}

// issueCertificate returns a folder with a certificate from a new CA.
func (s *stage) issueCertificate() (string, error) {
	dir, err := os.MkdirTemp(s.Dir, "certs-")
	if err != nil {
		return "", err
	}
	return dir, testbed.IssueCertificate(dir)
}

func (s *stage) mountPoint(server string) string { return filepath.Join(s.Dir, server+"-certs") }

// mount swaps a server's files all at once, as the kubelet does with a Secret's.
func (s *stage) mount(server, certs string) error {
	next := s.mountPoint(server) + ".next"
	if err := os.Symlink(certs, next); err != nil {
		return err
	}
	return os.Rename(next, s.mountPoint(server))
}
