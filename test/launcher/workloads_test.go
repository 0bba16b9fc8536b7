//go:build linux

package launcher

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const workloadsSpec = `
partitions: 12
members: {type: Leases, namespace: $SCOPE}
resources:
- {group: apps, resource: deployments}
- {group: apps, resource: replicasets, whenUnowned: Root, owners: [{group: apps, resource: deployments}]}
- {resource: pods, whenUnowned: Share, owners: [{group: apps, resource: replicasets}]}
`

// workloads is a scope in which only launched children run Kubernetes' Deployment and ReplicaSet controllers.
type workloads struct {
	scope
	deployments      []*appsv1.Deployment
	created, deleted atomic.Int64
}

func startWorkloads(t *testing.T, spec string, deployments int) *workloads {
	w := &workloads{scope: newScope(t)}
	w.StartRing(spec)
	w.Create(&corev1.ServiceAccount{ObjectMeta: w.Meta("default")})
	fromCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	pods, err := w.Client.Watch(t.Context(), &corev1.PodList{}, client.InNamespace(w.Name), fromCache)
	testbed.Must(t, err)
	go func() {
		for event := range pods.ResultChan() {
			switch event.Type {
			case watch.Added:
				w.created.Add(1)
			case watch.Deleted:
				w.deleted.Add(1)
			}
		}
	}()
	for i := range deployments {
		d := testbed.Deployment(w.Meta("d" + strconv.Itoa(i)))
		d.Spec.Replicas = new(int32(0))
		d.Spec.Selector.MatchLabels = map[string]string{"app": d.Name}
		d.Spec.Template.Labels = d.Spec.Selector.MatchLabels
		w.Create(d)
		w.deployments = append(w.deployments, d)
	}
	return w
}

// launch leaves the child's leader election on.
func (w *workloads) launch(name string) replica {
	manager := filepath.Join(filepath.Dir(w.KubectlPath()), "kube-controller-manager")
	return w.run(name, launcherPath, "--ring", w.Name, "--name", name, "--kubeconfig", w.Kubeconfig,
		"--settle=100ms", "--lease-duration=8s", "--", manager, "--kubeconfig={kubeconfig}", "--secure-port=0",
		"--controllers=deployment,replicaset", "--kube-api-qps=200", "--leader-elect-resource-namespace="+w.Name)
}

func (w *workloads) awaitMembers(count int) {
	w.t.Helper()
	testbed.Eventually(w.t, func() error { return testbed.SharedEvenly(w.Ring(), count) })
}

func (w *workloads) scaleTo(replicas int) {
	for _, d := range w.deployments {
		w.Patch(d, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
	}
}

// expect waits until each Deployment has that many Pods, and checks that no other was ever made.
func (w *workloads) expect(replicas int) {
	w.t.Helper()
	for _, d := range w.deployments {
		w.Await(d, func() error {
			if d.Status.ObservedGeneration != d.Generation || int(d.Status.Replicas) != replicas {
				return fmt.Errorf("%s has %d Pods, want %d", d.Name, d.Status.Replicas, replicas)
			}
			return nil
		})
	}
	want := int64(replicas * len(w.deployments))
	testbed.Eventually(w.t, func() error {
		if seen := w.created.Load(); seen < want {
			return fmt.Errorf("the watch has shown %d Pods of %d", seen, want)
		}
		return nil
	})
	testbed.Equal(w.t, "the Pods made and deleted", fmt.Sprint(w.created.Load(), w.deleted.Load()), fmt.Sprint(want, 0))
}

func (r replica) starts() int { return strings.Count(r.Log(), "Starting the child") }

// It stops the server, so it runs alone.
func TestKubernetesOwnControllersMakeEachPodOnce(t *testing.T) {
	w := startWorkloads(t, workloadsSpec, 24)
	a := w.launch("a")
	w.scaleTo(1)
	w.expect(1)

	b, c := w.launch("b"), w.launch("c")
	w.scaleTo(2)
	w.awaitMembers(3)
	w.expect(2)

	w.scaleTo(3)
	w.expect(3)
	starts := a.starts()
	w.scaleTo(4)
	c.Signal(syscall.SIGTERM)
	w.awaitMembers(2)
	w.expect(4)

	w.scaleTo(5)
	b.Kill()
	w.awaitMembers(1)
	w.expect(5)
	testbed.Equal(t, "the restarts of a child that only gained", a.starts()-starts, 0)

	testbed.Must(t, server.Stop())
	restart := sync.OnceFunc(func() {
		var err error
		server, err = cluster.StartServer(context.Background())
		testbed.Must(t, err)
	})
	defer restart()
	w.scaleTo(6)
	w.expect(6)
	restart()
	w.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	w.scaleTo(7)
	w.expect(7)
}

func TestAChildStandsByWhileAnUnshardedVersionLeads(t *testing.T) {
	w := startWorkloads(t, workloadsSpec, 3)
	unsharded := &coordinationv1.Lease{ObjectMeta: w.Meta("kube-controller-manager"), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("unsharded"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro()),
	}}
	w.Create(unsharded)
	w.scaleTo(1)
	a := w.launch("a")
	a.awaitLog("its leader-election Lease is held by unsharded")
	w.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonMemberNotServing)
	testbed.Equal(t, "the Pods made meanwhile", w.created.Load(), 0)

	w.Patch(unsharded, `{"spec":{"holderIdentity":""}}`)
	w.expect(1)
	version := unsharded.ResourceVersion
	testbed.Must(t, w.Client.Get(t.Context(), client.ObjectKeyFromObject(unsharded), unsharded))
	testbed.Equal(t, "the real Lease's version", unsharded.ResourceVersion, version)
}

// The child's ReplicaSet controller works on every namespace, so this runs alone.
func TestCheckNamesWhatTheRingLeavesOpen(t *testing.T) {
	plugin, err := testbed.Build(t.Context(), "./cmd/kubectl-signet")
	testbed.Must(t, err)
	const spec = `
members: {type: Leases, namespace: $SCOPE}
resources:
- {group: apps, resource: deployments}
- {resource: configmaps, whenUnowned: %s, owners: [{group: apps, resource: deployments}]}
`
	w := startWorkloads(t, fmt.Sprintf(spec, v1alpha1.UnownedIgnore), 1)
	w.Create(&corev1.ConfigMap{ObjectMeta: w.Meta("loose")})
	check := func() string {
		out, _ := exec.Command(plugin, "check", w.Name, "--wait=0s", "--kubeconfig", w.Kubeconfig).CombinedOutput()
		return string(out)
	}
	const hides = "the launcher hides"
	testbed.Equal(t, "whether it is reported with no launcher", strings.Contains(check(), hides), false)
	w.launch("a")
	testbed.Eventually(t, func() error {
		return testbed.Contains(check(), hides, "ConfigMap/loose", "every replica may work on replicasets.apps")
	})
	explain := exec.Command(plugin, "explain", "cm/loose", "-n", w.Name, "--kubeconfig", w.Kubeconfig)
	explained, _ := explain.CombinedOutput()
	testbed.Must(t, testbed.Contains(string(explained), "whenUnowned: Share instead"))
	w.EditRing(fmt.Sprintf(spec, v1alpha1.UnownedHide))
	testbed.Equal(t, "whether it is reported under Hide", strings.Contains(check(), hides), false)
}

func TestAChildThatAvoidsTheProxyIsStopped(t *testing.T) {
	testbed.Long(t)
	s := startRing(t)
	process, err := s.Run(launcherPath, "--ring", s.Name, "--kubeconfig", s.Kubeconfig, "--", "sleep", "600")
	testbed.Must(t, err)
	defer process.Kill()
	replica{Process: process, s: s}.awaitLog("could work on every object")
}
