//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

// neverReady is an image whose member joins, but whose Pod does not become ready.
const neverReady = "example.com/never-ready"

// node stands in for a kubelet: it runs a member for each Pod of one namespace, which is also the Ring's name.
type node struct {
	*testbed.Cluster
	t              *testing.T
	member         string
	namespace, dir string
	history        *history.Writer
	// processes are by Pod, and deleted has the Pods that are being deleted.
	processes syncmap.Map[string, *testbed.Process]
	deleted   syncmap.Map[string, bool]
}

func (n *node) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for started := map[string]bool{}; sleep(ctx, 50*time.Millisecond); {
		var pods corev1.PodList
		n.check(ctx, n.Client.List(ctx, &pods, client.InNamespace(n.namespace)))
		for _, pod := range pods.Items {
			n.deleted.Set(pod.Name, pod.DeletionTimestamp != nil)
			if !started[pod.Name] {
				started[pod.Name] = true
				running.Go(func() { n.check(ctx, n.runPod(ctx, &pod)) })
			}
		}
	}
}

func (n *node) check(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		n.t.Errorf("the node: %v", err)
	}
}

func (n *node) runPod(ctx context.Context, pod *corev1.Pod) error {
	for life := 1; !n.deleted.Get(pod.Name); life++ {
		if err := n.runContainer(ctx, pod, fmt.Sprint(pod.Name, "-", life)); err != nil {
			return err
		}
		sleep(ctx, restartDelay)
	}
	return forceDelete(ctx, n.Client, pod)
}

// runContainer gives the member no revision, so it takes the template hash from the name of its Pod.
func (n *node) runContainer(ctx context.Context, pod *corev1.Pod, name string) error {
	c, err := n.NewContainer(pod)
	if err != nil {
		return err
	}
	p, err := n.Run("env", slices.Concat(c.Env(), []string{
		n.member, "--kubeconfig=" + n.Kubeconfig, "--ring=" + n.namespace, "--name=" + name, "--history=" +
			n.dir, "--lease-duration=15s",
	})...)
	if err != nil {
		return err
	}
	exited := sync.OnceFunc(func() {
		p.Kill()
		n.history.Add(history.Record{Type: history.Exited, Process: name})
	})
	defer exited()
	n.processes.Set(pod.Name, p)
	for ready, stopping := false, false; err == nil; {
		select {
		case <-p.Done():
			exited()
			return c.ReportEnd(ctx, n.Client, testbed.Ending(p, false))
		case <-time.After(50 * time.Millisecond):
		}
		if !stopping && n.deleted.Get(pod.Name) {
			stopping = true
			p.Signal(syscall.SIGTERM)
		}
		if !ready && pod.Spec.Containers[0].Image != neverReady && hasJoined(p) {
			ready = true
			err = testbed.PatchPodStatus(ctx, n.Client, pod, corev1.PodStatus{
				Phase: corev1.PodRunning, Conditions: readiness(corev1.ConditionTrue),
			})
		}
		err = errors.Join(err, ctx.Err())
	}
	return err
}
