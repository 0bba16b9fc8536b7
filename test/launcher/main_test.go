//go:build linux

// Package launcher tests cmd/signet-run on a real API server, with ./child as the controller.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster                   *testbed.Cluster
	server                    *testbed.Server
	launcherPath, childBinary string
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{}, func(ctx context.Context, c *testbed.Cluster) (err error) {
		cluster = c
		launcherPath, err = testbed.Build(ctx, "./cmd/signet-run")
		if err != nil {
			return err
		}
		childBinary, err = testbed.Build(ctx, "./test/launcher/child")
		if err != nil {
			return err
		}
		server, err = c.StartServer(ctx)
		return err
	})
}

const ringSpec = `
partitions: 12
members: {type: Leases, namespace: $SCOPE}
resources:
- {resource: configmaps, keyExpression: "object.metadata.labels['key']"}
`

const partitions = 12

// scope is a Ring and the folder that its children share. Its test fails if two of them ever had the same partition.
type scope struct {
	*testbed.Scope
	t   *testing.T
	dir string
}

func newScope(t *testing.T) scope {
	s := scope{cluster.NewScope(t), t, t.TempDir()}
	t.Cleanup(func() {
		if journal := s.journal(); strings.Contains(journal, " overlap ") {
			t.Errorf("two children had the same partition:\n%s", journal)
		}
	})
	return s
}

func startRing(t *testing.T) scope {
	t.Parallel()
	s := newScope(t)
	s.StartRing(ringSpec)
	return s
}

func (s scope) journal() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "journal")) // There is none until a child has run.
	return string(text)
}

// tell gives the children of a replica a behaviour, until undo is called.
func (s scope) tell(name, behaviour string) (undo func()) {
	path := filepath.Join(s.dir, name+"."+behaviour)
	testbed.Must(s.t, os.WriteFile(path, nil, 0o644))
	return func() { testbed.Must(s.t, os.Remove(path)) }
}

// replica is a running launcher.
type replica struct {
	*testbed.Process
	s            scope
	name, probes string
}

// arguments have limits that are longer than any wait of a test, unless flags override them.
func (s scope) arguments(name string, flags ...string) (args []string, probes string) {
	addresses, err := testbed.FreeAddresses(2)
	testbed.Must(s.t, err)
	return slices.Concat([]string{
		"--ring", s.Name, "--name", name, "--kubeconfig", s.Kubeconfig, "--health-probe-bind-address", addresses[0],
		"--child-metrics", addresses[1],
		"--settle=100ms", "--lease-duration=2m", "--idle-timeout=2m", "--stop-timeout=2m",
	}, flags, []string{"--", childBinary, s.dir, name, addresses[1], "{selector}"}), addresses[0]
}

func (s scope) start(name string, flags ...string) replica {
	return s.startWith([]string{launcherPath}, name, flags...)
}

func (s scope) startWith(program []string, name string, flags ...string) replica {
	args, probes := s.arguments(name, flags...)
	r := s.run(name, slices.Concat(program, args)...)
	r.probes = probes
	return r
}

func (s scope) run(name string, command ...string) replica {
	process, err := s.Run(command[0], command[1:]...)
	testbed.Must(s.t, err)
	s.t.Cleanup(func() {
		process.Kill()
		if s.t.Failed() {
			s.t.Logf("the log of %s:\n%s", name, process.Log())
		}
	})
	return replica{Process: process, s: s, name: name}
}

// events returns the details of what the replica's children have noted under that name.
func (r replica) events(event string) (details []string) {
	for line := range strings.Lines(r.s.journal()) {
		if detail, ok := strings.CutPrefix(line, r.name+" "+event+" "); ok {
			details = append(details, strings.TrimSpace(detail))
		}
	}
	return details
}

// await waits for the nth such event, and returns its detail.
func (r replica) await(event string, n int) string {
	r.s.t.Helper()
	testbed.Eventually(r.s.t, func() error {
		if got := len(r.events(event)); got < n {
			return fmt.Errorf("%s has %d events %q, want %d", r.name, got, event, n)
		}
		return nil
	})
	return r.events(event)[n-1]
}

func (r replica) awaitLog(text string) {
	r.s.t.Helper()
	testbed.Eventually(r.s.t, func() error { return testbed.Contains(r.Log(), text) })
}

func (r replica) row() v1alpha1.MemberStatus {
	for _, row := range r.s.Ring().Status.Members {
		if strings.HasPrefix(row.Name, r.s.Name+"-"+r.name+"-") {
			return row
		}
	}
	return v1alpha1.MemberStatus{}
}

func (r replica) lease() *coordinationv1.Lease {
	lease := &coordinationv1.Lease{}
	testbed.Must(r.s.t, r.s.Client.Get(r.s.t.Context(), client.ObjectKey{Namespace: r.s.Name, Name: r.row().Name}, lease))
	return lease
}

// awaitRenewal waits until the Lease is written again, which shows that the launcher has had time to answer.
func (r replica) awaitRenewal() *coordinationv1.Lease {
	r.s.t.Helper()
	lease := r.lease()
	before := lease.ResourceVersion
	r.s.Await(lease, func() error {
		if lease.ResourceVersion == before {
			return errors.New("the Lease has not been written again")
		}
		return nil
	})
	return lease
}

// serves returns an error unless the latest child is running, and on exactly the replica's row.
func (r replica) serves() error {
	share, err := v1alpha1.ParsePartitionSet(r.row().Partitions)
	if err != nil {
		return err
	}
	var values []string
	for p := range share.All() {
		values = append(values, strconv.Itoa(p))
	}
	want := fmt.Sprintf("%[1]s.signet.dev/partition in (%[2]s),!%[1]s.signet.dev/drain", r.s.Name,
		strings.Join(values, ","))
	if starts := r.events("start"); len(starts) == 0 || starts[len(starts)-1] != want ||
		!alive(r.events("pid")[len(starts)-1]) {
		return fmt.Errorf("%s has run children on %q, want a live one on %q", r.name, starts, want)
	}
	return nil
}

// settle waits until the replicas are the Ring's members, and each one's child runs on its share.
func (s scope) settle(replicas ...replica) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		err := testbed.SharedEvenly(s.Ring(), len(replicas))
		for _, r := range replicas {
			err = errors.Join(err, r.serves())
		}
		return err
	})
}

func (r replica) probe(path string) error {
	resp, err := http.Get("http://" + r.probes + path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", resp.Status, body)
	}
	return nil
}

// status returns a field of a process's status, or nothing if there is no such process.
func status(pid, field string) string {
	text, _ := os.ReadFile("/proc/" + pid + "/status")
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func alive(pid string) bool {
	state := status(pid, "State")
	return state != "" && !strings.HasPrefix(state, "Z")
}

func awaitDead(t *testing.T, pids ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if i := slices.IndexFunc(pids, alive); i >= 0 {
			return fmt.Errorf("process %s of %v is running", pids[i], pids)
		}
		return nil
	})
}

func childrenOf(t *testing.T, pid int) (children []string) {
	entries, err := os.ReadDir("/proc")
	testbed.Must(t, err)
	for _, entry := range entries {
		if status(entry.Name(), "PPid") == strconv.Itoa(pid) {
			children = append(children, entry.Name())
		}
	}
	return children
}

// watchdog returns the process id of the running child's watchdog.
func (r replica) watchdog() string {
	for _, pid := range childrenOf(r.s.t, r.PID()) {
		if command, _ := os.ReadFile("/proc/" + pid + "/cmdline"); string(command) == "signet-watchdog\x00" {
			return pid
		}
	}
	r.s.t.Fatalf("%s has no watchdog", r.name)
	return ""
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}
