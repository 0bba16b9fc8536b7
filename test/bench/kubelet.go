//go:build bench

package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// template says how a Pod's worker is set up. Each field that starts with "no" turns a feature off, for a baseline.
type template struct {
	revision                                      string
	slow                                          bool
	noPriorityQueue, noPodName, noTerminationLine bool
}

// pod is a Pod object with one container. The benchmark is its kubelet.
type pod struct {
	*container
	template template
	object   *corev1.Pod
}

// container is a worker process, and what its journal has said so far.
type container struct {
	*testbed.Process
	terminationLog string
	journal        *journal

	lease   string
	holding v1alpha1.PartitionSet
	// gainedAt is when it last began to work on each partition.
	gainedAt map[int]time.Time
	// reconciled has the roots that it has reconciled since it last gained them.
	reconciled map[int]bool
}

func (d *deployment) createPod(t template) *pod {
	p := &pod{template: t, object: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: leaseNamespace, GenerateName: "worker-"},
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "worker", Image: "worker"}}},
	}}
	check(d.Client.Create(d.ctx, p.object))
	d.startContainer(p)
	return p
}

// startContainer starts or restarts a Pod's container, with a new termination log, and waits until it has joined.
func (d *deployment) startContainer(p *pod) {
	status := corev1.ContainerStatus{Name: "worker", Image: "worker", Ready: true}
	status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
	for _, last := range p.object.Status.ContainerStatuses {
		status.RestartCount, status.LastTerminationState = last.RestartCount+1, last.State
	}
	c := &container{
		terminationLog: filepath.Join(d.Dir, fmt.Sprint(p.object.Name, "-", status.RestartCount)),
		gainedAt:       map[int]time.Time{}, reconciled: map[int]bool{},
	}
	check(os.WriteFile(c.terminationLog, nil, 0o600))
	name, t := p.object.Name, p.template
	if t.noPodName {
		name = ""
	}
	c.Process = must(d.Run("env", "KUBERNETES_SERVICE_HOST=", "POD_NAME="+name, "SIGNET_REVISION="+t.revision,
		"SIGNET_TERMINATION_LOG="+c.terminationLog,
		must(os.Executable()), "worker", "-kubeconfig", d.Kubeconfig,
		fmt.Sprint("-slow=", t.slow), fmt.Sprint("-priority-queue=", !t.noPriorityQueue), fmt.Sprint("-no-termination-line=",
			t.noTerminationLine)))
	c.journal = journalOf(c.Process)
	p.container, d.containers = c, append(d.containers, c)

	p.object.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{status}}
	check(d.Client.Status().Update(d.ctx, p.object))
	d.eventually(func() error { return unless(c.lease != "", "the worker of Pod %s has not joined", p.object.Name) })
}

// crash kills a Pod's container and reports that with its termination log. It returns when it began to report.
func (d *deployment) crash(p *pod) (reported time.Time) {
	p.Kill()
	status := &p.object.Status.ContainerStatuses[0]
	status.Ready, status.State = false, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: 137, Reason: "Error", Message: string(must(os.ReadFile(p.terminationLog))),
		StartedAt: status.State.Running.StartedAt, FinishedAt: metav1.Now(),
	}}
	reported = time.Now()
	check(d.Client.Status().Update(d.ctx, p.object))
	return reported
}

// readJournals brings every container, running or not, up to date.
func (d *deployment) readJournals() {
	for _, c := range d.containers {
		for _, entry := range c.journal.read() {
			d.apply(c, entry)
		}
	}
}

func (d *deployment) apply(c *container, entry journalEntry) {
	if seen := entry.Reconcile; seen != nil {
		c.reconciled[seen.Root] = true
		d.edits.reconciled(*seen, entry.At)
		return
	}
	holding := must(v1alpha1.ParsePartitionSet(entry.Holding.Partitions))
	for p := range holding.Difference(c.holding).All() {
		c.gainedAt[p] = entry.At
		d.moves++
	}
	lost := c.holding.Difference(holding)
	maps.DeleteFunc(c.reconciled, func(root int, _ bool) bool { return lost.Has(d.partitionOf[root]) })
	c.lease, c.holding = entry.Holding.Lease, holding
}
