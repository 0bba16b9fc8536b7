//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const fleetPartitions = 360

// stories are what Kubernetes' own Deployment controller puts members through. Each returns the target that it missed.
var stories = map[string]func(*fleet) error{
	"3 replicas":               func(f *fleet) error { return f.rollOut(3, "25%", "25%", 1.05) },
	"8 replicas, only a surge": func(f *fleet) error { return f.rollOut(8, "25%", "0%", 1.05) },
	// Where Pods stop before their heirs have joined, some partitions must move twice.
	"8 replicas, 2 unavailable":  func(f *fleet) error { return f.rollOut(8, "25%", "25%", 1.6) },
	"3 replicas without a surge": func(f *fleet) error { return f.rollOut(3, "0%", "34%", 1.7) },
	"a rollback": func(f *fleet) error {
		f.deploy(3, "25%", "25%")
		// The rollout pauses at each new Pod, so that the rollback comes after one share has moved.
		f.Patch(f.deployment, `{"spec":{"minReadySeconds":5}}`)
		f.setImage("example.com/second")
		testbed.Eventually(f.t, func() error { return f.hasMoved(fleetPartitions / 3) })
		f.MustKubectl("", "rollout", "undo", "deployment/members")
		f.awaitRollout()
		// One share goes there and back. Up to half of it passes through the second new Pod, if that joined in time.
		return f.movedAtMost(0.85)
	},
	"a stuck rollout": func(f *fleet) error {
		f.deploy(3, "25%", "25%")
		began := time.Now()
		f.setImage(neverReady)
		for f.moves.Load() == 0 && time.Since(began) < 90*time.Second {
			sleep(f.t.Context(), 100*time.Millisecond)
		}
		if waited := time.Since(began); waited < time.Minute || f.moves.Load() == 0 {
			return fmt.Errorf("%d moves after %s", f.moves.Load(), waited)
		}
		f.t.Logf("the first move came after %s", time.Since(began).Round(time.Second))
		f.AwaitMembers(4)
		f.MustKubectl("", "rollout", "undo", "deployment/members")
		f.awaitRollout()
		return f.movedAtMost(0.5)
	},
	"a crash loop": func(f *fleet) error {
		f.deploy(2, "25%", "25%")
		pod := f.pods()[0].Name
		for deaths := 1; deaths <= 3; deaths++ {
			dead, row := f.node.processes.Get(pod), f.awaitRowOf(pod, "")
			killed := time.Now()
			dead.Kill()
			f.awaitRowOf(pod, row)
			joined := time.Now()
			f.awaitRollout()
			waited, want := time.Since(joined), time.Duration(deaths-1)*15*time.Second
			f.t.Logf("death %d: %s without a holder; the next member waited %s", deaths, f.failover(row, killed),
				waited.Round(time.Second/10))
			if f.failover(row, killed) > 3*time.Second || waited < want-2*time.Second {
				return fmt.Errorf("after death %d, failover took %s and the wait %s", deaths, f.failover(row, killed), waited)
			}
		}
		return nil
	},
}

// rolloutBugs are caught by the story that fault names.
var rolloutBugs = []bug{
	{
		name: "ignores-revisions", fault: "3 replicas", dir: "internal/balance", function: "group.followRollout",
		body: `return false`,
	},
	{name: "never-gives-up-on-a-rollout", fault: "a stuck rollout", dir: "internal/balance",
		function: "group.followRollout", body: `
		return original() || len(g.plan.History.rollouts[g.pool].revisions) > 1`},
	{
		name: "forgets-deaths", fault: "a crash loop", dir: "internal/balance", function: "planner.countDeath",
		body: `return`,
	},
	{
		name: "ignores-reports", fault: "a crash loop", dir: "internal/ring/membership", function: "Terminations",
		body: `return nil`,
	},
}

func TestRollouts(t *testing.T) {
	programs := build(t)
	cluster := startWorkloads(t, programs)
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testbed.Must(t, story(newFleet(t, cluster, programs)))
		})
	}
}

func TestBrokenRollouts(t *testing.T) {
	programs := buildWith(t, rolloutBugs)
	for _, b := range rolloutBugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			missed := stories[b.fault](newFleet(t, startWorkloads(t, programs.with(b)), programs))
			if missed == nil {
				t.Fatal("the bug was not caught")
			}
			t.Log(missed)
		})
	}
}

func startWorkloads(t *testing.T, programs binaries) *testbed.Cluster {
	cluster, err := testbed.Start(t.Context(), testbed.Options{Workloads: true})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, cluster.Stop()) })
	_, err = cluster.Kubectl(t.Context(), "", "apply", "-f", "testdata/setup.yaml")
	testbed.Must(t, err)
	server := filepath.Join(cluster.Dir, "server")
	testbed.Must(t, os.WriteFile(server,
		fmt.Appendf(nil, "#!/bin/sh\nexec env %s '%s' \"$@\"\n", strings.Join(programs.env, " "), programs.server), 0o700))
	_, err = cluster.StartServerBinary(t.Context(), server)
	testbed.Must(t, err)
	return cluster
}

// fleet is a Ring whose members are a Deployment's Pods.
type fleet struct {
	*testbed.Scope
	t          *testing.T
	node       *node
	deployment *appsv1.Deployment
	// moves counts the times that a partition got a new holder.
	moves atomic.Int64

	mu      sync.Mutex
	holders [fleetPartitions]string
	// lastLoss is when a partition of each member's last got a new holder.
	lastLoss map[string]time.Time
}

func newFleet(t *testing.T, cluster *testbed.Cluster, programs binaries) *fleet {
	f := &fleet{Scope: cluster.NewScope(t), t: t, lastLoss: map[string]time.Time{}}
	f.StartRing(
		fmt.Sprintf(
			"{partitions: %d, members: {type: Leases, namespace: $SCOPE}, resources: [{resource: configmaps}, {resource: "+
				"secrets}]}", fleetPartitions,
		),
	)
	for i := range 24 {
		f.Create(&corev1.ConfigMap{ObjectMeta: f.Meta(fmt.Sprint(i), history.LabelBusy, "true")})
	}
	f.node = &node{Cluster: cluster, t: t, member: programs.member, namespace: f.Name, dir: t.TempDir()}
	var err error
	f.node.history, err = history.NewWriter(f.node.dir, "node")
	testbed.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() { f.node.run(t.Context()) })
	running.Go(func() {
		see := func(status v1alpha1.RingStatus) { f.see(status.Members) }
		f.node.check(t.Context(), errors.Join(followTables(t.Context(), f.Client, f.Name, see),
			errors.New("the Ring's watch ended")))
	})
	t.Cleanup(func() {
		running.Wait()
		records, err := history.Read(f.node.dir)
		testbed.Must(t, err)
		if verdict, coverage := checker.History(records); len(verdict) > 0 || coverage.Handovers == 0 {
			t.Errorf("%s, in %d handovers of an object", verdict, coverage.Handovers)
		}
	})
	return f
}

func (f *fleet) see(rows []v1alpha1.MemberStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, row := range rows {
		granted, err := v1alpha1.ParsePartitionSet(row.Partitions)
		f.node.check(f.t.Context(), err)
		for p := range granted.All() {
			if last := f.holders[p]; last != row.Name {
				f.moves.Add(1)
				f.holders[p], f.lastLoss[last] = row.Name, time.Now()
			}
		}
	}
}

func (f *fleet) failover(member string, killed time.Time) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lastLoss[member].Sub(killed).Round(time.Millisecond)
}

func (f *fleet) deploy(replicas int32, surge, unavailable string) {
	f.deployment = testbed.Deployment(f.Meta("members"))
	spec := &f.deployment.Spec
	// A Pod on no node is deleted without waiting for a kubelet.
	spec.Replicas, spec.Template.Spec.NodeName = &replicas, "node"
	spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
		MaxSurge: new(intstr.FromString(surge)), MaxUnavailable: new(intstr.FromString(unavailable)),
	}
	f.Create(f.deployment)
	f.awaitRollout()
	f.moves.Store(0)
}

func (f *fleet) setImage(image string) {
	f.MustKubectl("", "set", "image", "deployment/members", "main="+image)
}

func (f *fleet) pods() []corev1.Pod {
	var pods corev1.PodList
	testbed.Must(f.t, f.Client.List(f.t.Context(), &pods, client.InNamespace(f.Name)))
	return pods.Items
}

// awaitRollout waits until the old Pods are gone, the shares are even, and all the moves are counted.
func (f *fleet) awaitRollout() {
	f.MustKubectl("", "rollout", "status", "deployment/members", "--timeout=3m")
	replicas := int(*f.deployment.Spec.Replicas)
	testbed.Eventually(f.t, func() error {
		if n := len(f.pods()); n != replicas {
			return fmt.Errorf("there are %d Pods", n)
		}
		ring := f.Ring()
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, row := range ring.Status.Members {
			granted, _ := v1alpha1.ParsePartitionSet(row.Partitions) // see reports the error.
			if slices.ContainsFunc(slices.Collect(granted.All()), func(p int) bool { return f.holders[p] != row.Name }) {
				return errors.New("the watch is behind")
			}
		}
		return testbed.SharedEvenly(ring, replicas)
	})
}

// awaitRowOf returns the name of a member in that Pod, once the table has one other than except.
func (f *fleet) awaitRowOf(pod, except string) (name string) {
	testbed.Eventually(f.t, func() error {
		for _, row := range f.Ring().Status.Members {
			name = row.Name
			if strings.Contains(name, pod) && name != except {
				return nil
			}
		}
		return fmt.Errorf("%s has no new member", pod)
	})
	return name
}

func (f *fleet) rollOut(replicas int32, surge, unavailable string, mostMoves float64) error {
	f.deploy(replicas, surge, unavailable)
	f.setImage("example.com/second")
	f.awaitRollout()
	return errors.Join(f.hasMoved(fleetPartitions), f.movedAtMost(mostMoves))
}

func (f *fleet) hasMoved(least int64) error {
	if moves := f.moves.Load(); moves < least {
		return fmt.Errorf("only %d moves", moves)
	}
	return nil
}

func (f *fleet) movedAtMost(most float64) error {
	moves := float64(f.moves.Load()) / fleetPartitions
	f.t.Logf("%.2f moves per partition", moves)
	if moves > most {
		return fmt.Errorf("%.2f moves per partition, want at most %.2f", moves, most)
	}
	return nil
}
