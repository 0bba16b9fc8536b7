// Package replicas plays the kubelet for a recipe: it runs a Deployment whose controller is under the launcher as
// processes on loopback. It needs Linux with unprivileged user namespaces.
package replicas

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/test/testbed"
)

// launcherVolume names the volume that the init container fills.
const launcherVolume = "signet"

// Options say what a Set runs.
type Options struct {
	// Deployment is what the recipe's overlay makes. Its first init container installs the launcher, and its first
	// container runs it. Its ServiceAccount must exist, and the replicas have only that account's rights.
	Deployment *appsv1.Deployment
	// Ring is the Ring that the replicas join.
	Ring string
	// Programs maps a word of the container's command, which names a program of its image, to a file here.
	Programs map[string]string
	// Env is added to the container's variables, as NAME=value.
	Env []string
	// Args are added to the container's arguments. An argument that ends in "=:PORT" or "=0.0.0.0:PORT", here or in
	// the Deployment, gets the address on loopback that stands for that port of the container. A listener that the
	// Deployment leaves at its default must be given here, or it is open to the network.
	Args []string
}

// Set is the replicas of one Deployment. Cluster.Stop kills them.
type Set struct {
	t       testing.TB
	cluster *testbed.Cluster
	opts    Options
	volume  string
	running []*Replica
	started []*Replica
}

// New runs the Deployment's init container. It starts no replica.
func New(t testing.TB, cluster *testbed.Cluster, opts Options) *Set {
	t.Helper()
	s := &Set{t: t, cluster: cluster, opts: opts}
	s.volume = s.scratchDir()
	launcher, err := testbed.Build(t.Context(), "./cmd/signet-run")
	testbed.Must(t, err)
	install := opts.Deployment.Spec.Template.Spec.InitContainers[0]
	command := replaceInAll(slices.Concat(install.Command, install.Args),
		"/signet-run", launcher, mountPath(install), s.volume)
	if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("the init container: %v\n%s", err, out)
	}
	return s
}

// scratchDir returns a folder that is removed only after the processes have ended.
func (s *Set) scratchDir() string {
	s.t.Helper()
	dir, err := os.MkdirTemp(s.cluster.Dir, "replica-")
	testbed.Must(s.t, err)
	return dir
}

func (s *Set) container() corev1.Container { return s.opts.Deployment.Spec.Template.Spec.Containers[0] }

// Running returns the replicas that have been neither removed nor killed, oldest first.
func (s *Set) Running() []*Replica { return slices.Clone(s.running) }

// Started returns all that the Set has ever started, oldest first.
func (s *Set) Started() []*Replica { return slices.Clone(s.started) }

// ScaleTo starts replicas, or stops the newest ones all at once. It does not wait for the shares to settle.
func (s *Set) ScaleTo(n int) {
	s.t.Helper()
	container := s.container()
	for len(s.running) < n {
		// The host name, and the termination log's path, would be those of this machine.
		command := slices.Insert(slices.Concat(container.Command, container.Args), 1,
			"--name="+s.nextName(), "--disable-termination-log")
		s.running = append(s.running, s.StartContainer(command...))
	}
	leaving := s.running[n:]
	s.running = s.running[:n]
	testbed.Must(s.t, testbed.InParallel(len(leaving), func(i int) error { return s.terminate(leaving[i]) }))
}

// terminate sends SIGTERM, and fails unless the replica exits with 0 within the Pod's grace period.
func (s *Set) terminate(r *Replica) error {
	seconds := ptr.Deref(s.opts.Deployment.Spec.Template.Spec.TerminationGracePeriodSeconds,
		corev1.DefaultTerminationGracePeriodSeconds)
	r.Signal(syscall.SIGTERM)
	select {
	case <-r.Done():
		return r.Wait()
	case <-time.After(time.Duration(seconds) * time.Second):
		r.Kill()
		return fmt.Errorf("%s did not stop within its grace period of %d s", r.Name, seconds)
	}
}

// Remove takes a replica out of the Set, and leaves it to the caller to end it.
func (s *Set) Remove(r *Replica) {
	s.running = slices.DeleteFunc(s.running, func(other *Replica) bool { return other == r })
}

// Kill ends a replica's launcher as kill -9 does, and leaves its child to die with it. Nothing replaces it.
func (s *Set) Kill(r *Replica) {
	s.t.Helper()
	s.Remove(r)
	r.Kill()
	testbed.Must(s.t, testbed.Contains(fmt.Sprint(r.Wait()), "signal: killed"))
}

// CheckSettled fails unless the running replicas share the whole Ring evenly, with no move under way, and pass their
// probes.
func (s *Set) CheckSettled() error {
	s.t.Helper()
	ring := s.ring()
	if err := testbed.SharedEvenly(ring, len(s.running)); err != nil {
		return err
	}
	for _, row := range table.Read(&ring.Status).Rows {
		if row.IsReleasing() || s.replicaOf(row) == nil {
			return fmt.Errorf("the member %s is releasing partitions, or has ended", row.Name)
		}
	}
	container := s.container()
	for _, r := range s.running {
		for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
			if _, err := r.Get(probe.HTTPGet.Port.String(), probe.HTTPGet.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

// HolderOf returns the running replica to which the Ring grants an object's partition, or nil.
func (s *Set) HolderOf(obj client.Object) *Replica {
	s.t.Helper()
	return s.Holders()(obj)
}

// Holders reads the Ring once, and returns a HolderOf for that moment.
func (s *Set) Holders() func(client.Object) *Replica {
	s.t.Helper()
	rows := table.Read(&s.ring().Status).Rows
	return func(obj client.Object) *Replica {
		s.t.Helper()
		partition, err := strconv.Atoi(obj.GetLabels()[v1alpha1.PartitionLabel(s.opts.Ring)])
		testbed.Must(s.t, err)
		for _, row := range rows {
			if row.Partitions.Has(partition) {
				return s.replicaOf(row)
			}
		}
		return nil
	}
}

func (s *Set) ring() *v1alpha1.Ring {
	s.t.Helper()
	ring := &v1alpha1.Ring{}
	testbed.Must(s.t, s.cluster.Client.Get(s.t.Context(), client.ObjectKey{Name: s.opts.Ring}, ring))
	return ring
}

func (s *Set) replicaOf(row table.Row) *Replica {
	for _, r := range s.running {
		if strings.HasPrefix(row.Name, s.opts.Ring+"-"+r.Name+"-") {
			return r
		}
	}
	return nil
}
