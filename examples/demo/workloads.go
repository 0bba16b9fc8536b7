package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// workloads is the name of both the Ring and its namespace.
	workloads   = "workloads"
	deployments = 24
)

// scaleUnchangedController asks for more Pods just as each change of replicas begins.
func (s *stage) scaleUnchangedController() {
	s.heading("Run Kubernetes' own Deployment and ReplicaSet controllers, unchanged, under signet-run")
	s.kubectl("apply", "-f", "examples/demo/rbac.yaml", "-f", "examples/demo/ring.yaml")
	s.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "ring/"+workloads)
	seen := &history{}
	s.do(func() error { return seen.follow(s.ctx, s.cluster.Client) })
	first := s.launch("one")
	s.do(s.createDeployments)
	s.awaitPods(1, 1)
	s.kubectl("signet", "status", workloads)

	s.heading("Go to three replicas, and give each Deployment more Pods meanwhile")
	added := []*testbed.Process{s.launch("two"), s.launch("three")}
	s.scaleDeployments(2)
	s.awaitPods(3, 2)
	// These Pods show that each of the three works.
	s.scaleDeployments(3)
	s.awaitPods(3, 3)
	s.kubectl("signet", "status", workloads)

	s.heading("Go back to one replica, with more Pods again")
	var startsBefore int
	s.do(func() error {
		startsBefore = childStarts(first)
		return nil
	})
	s.scaleDeployments(4)
	s.do(func() error {
		for _, replica := range added {
			replica.Signal(syscall.SIGTERM)
		}
		return nil
	})
	s.awaitPods(1, 4)
	s.kubectl("signet", "status", workloads)

	s.await(func() error { return seen.caughtUp(s.ctx, s.cluster.Client) })
	s.do(func() error {
		const wanted = 4 * deployments
		made, relabelled := seen.totals()
		if restarts := childStarts(first) - startsBefore; made != wanted || relabelled > 0 || startsBefore == 0 ||
			restarts > 0 {
			return fmt.Errorf("%d Pods were made for %d, %d objects were relabelled, and a gain took %d restarts after %d",
				made, wanted, relabelled, restarts, startsBefore)
		}
		fmt.Printf("\n%d Pods were wanted and %d made. No object was relabelled, and the last replica took the others' "+
			"shares without a restart.\n", wanted, made)
		return nil
	})
}

// launch leaves the controllers' leader election on.
func (s *stage) launch(name string) (replica *testbed.Process) {
	s.do(func() error {
		launcher, err := testbed.Build(s.ctx, "./cmd/signet-run")
		if err != nil {
			return err
		}
		const manager = "kube-controller-manager"
		own := []string{"--ring=" + workloads, "--name=" + name, "--settle=200ms"}
		ofChild := []string{"--kubeconfig={kubeconfig}", "--controllers=deployment,replicaset", "--secure-port=0"}
		fmt.Println("$ signet-run", strings.Join(own, " "), "--", manager, strings.Join(ofChild, " "), "&")
		replica, err = s.cluster.Run(launcher, slices.Concat(own, []string{
			"--kubeconfig=" + s.cluster.Kubeconfig, "--", filepath.Join(filepath.Dir(s.cluster.KubectlPath()), manager),
			"--kube-api-qps=200",
		}, ofChild)...)
		return err
	})
	return replica
}

func childStarts(replica *testbed.Process) int {
	return strings.Count(replica.Log(), "Starting the child")
}

func deploymentMeta(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: workloads, Name: fmt.Sprint("app-", i)}
}

func (s *stage) createDeployments() error {
	err := s.cluster.Client.Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: workloads}})
	if err != nil {
		return err
	}
	return testbed.InParallel(deployments, func(i int) error {
		d := testbed.Deployment(deploymentMeta(i))
		d.Spec.Selector.MatchLabels = map[string]string{"app": d.Name}
		d.Spec.Template.Labels = d.Spec.Selector.MatchLabels
		return s.cluster.Client.Create(s.ctx, d)
	})
}

func (s *stage) scaleDeployments(pods int) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, pods))
	s.do(func() error {
		return testbed.InParallel(deployments, func(i int) error {
			return s.cluster.Client.Patch(s.ctx, &appsv1.Deployment{ObjectMeta: deploymentMeta(i)}, patch)
		})
	})
}

// awaitPods waits until that many replicas have even shares, and each Deployment reports that many Pods.
func (s *stage) awaitPods(replicas, pods int) {
	s.await(func() error {
		ring, list := &v1alpha1.Ring{}, &appsv1.DeploymentList{}
		if err := errors.Join(s.cluster.Client.Get(s.ctx, client.ObjectKey{Name: workloads}, ring),
			s.cluster.Client.List(s.ctx, list, client.InNamespace(workloads))); err != nil {
			return err
		}
		for _, d := range list.Items {
			if int(d.Status.Replicas) != pods {
				return fmt.Errorf("%s has %d Pods of %d", d.Name, d.Status.Replicas, pods)
			}
		}
		return testbed.SharedEvenly(ring, replicas)
	})
}
