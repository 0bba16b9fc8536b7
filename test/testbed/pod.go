package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
)

// Container is what a kubelet keeps for one process of a Pod.
type Container struct {
	pod            *corev1.Pod
	terminationLog string
}

// NewContainer makes an empty termination log.
func (c *Cluster) NewContainer(pod *corev1.Pod) (Container, error) {
	file, err := os.CreateTemp(c.Dir, "termination-log-")
	if err != nil {
		return Container{}, err
	}
	return Container{pod: pod, terminationLog: file.Name()}, file.Close()
}

// Env returns the variables that tell a member where it runs.
func (c Container) Env() []string {
	return []string{"POD_NAME=" + c.pod.Name, "SIGNET_TERMINATION_LOG=" + c.terminationLog}
}

// ReportEnd puts how the process ended, and what it wrote to its termination log, into the Pod's status.
func (c Container) ReportEnd(ctx context.Context, api client.Client, ended corev1.ContainerStateTerminated) error {
	message, err := os.ReadFile(c.terminationLog)
	if err != nil {
		return err
	}
	ended.Message = string(message)
	return PatchPodStatus(ctx, api, c.pod, corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "main", LastTerminationState: corev1.ContainerState{Terminated: &ended},
	}}})
}

// PatchPodStatus sets the fields that status has.
func PatchPodStatus(ctx context.Context, api client.Client, pod *corev1.Pod, status corev1.PodStatus) error {
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": status})
	if err != nil {
		return err
	}
	return api.Status().Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

// Ending returns the state of a container whose process has just ended. A SIGKILL counts as the kernel's if
// outOfMemory.
func Ending(p *Process, outOfMemory bool) corev1.ContainerStateTerminated {
	const killed = 128 + 9
	ended := corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}
	if exit, failed := errors.AsType[*exec.ExitError](p.Wait()); failed {
		ended.Reason, ended.ExitCode = "Error", int32(exit.ExitCode())
	}
	if ended.ExitCode < 0 {
		ended.ExitCode = killed
	}
	if ended.ExitCode == killed && outOfMemory {
		ended.Reason = "OOMKilled"
	}
	return ended
}

// PodOptions say what RunPod runs.
type PodOptions struct {
	Namespace, Name string
	// Command may begin with variables, as NAME=value.
	Command []string
	// Unreported leaves the Pod's status alone. OutOfMemory is as for Ending.
	Unreported, OutOfMemory bool
}

// Pod is one process after another, for which the test bed plays the kubelet.
type Pod struct {
	stop    context.CancelFunc
	stopped chan struct{}

	mu    sync.Mutex
	lives []*Process
	err   error
}

// RunPod creates a Pod, and starts its command again half a second after each end.
func (c *Cluster) RunPod(ctx context.Context, opts PodOptions) (*Pod, error) {
	m := metav1.ObjectMeta{Namespace: opts.Namespace, Name: opts.Name}
	stored := &corev1.Pod{ObjectMeta: m, Spec: Deployment(m).Spec.Template.Spec}
	if err := c.Client.Create(ctx, stored); err != nil {
		return nil, err
	}
	pod := &Pod{stopped: make(chan struct{})}
	ctx, pod.stop = context.WithCancel(ctx)
	go func() {
		defer close(pod.stopped)
		for pod.err == nil && ctx.Err() == nil {
			pod.err = pod.live(ctx, c, stored, opts)
			sleep.For(ctx, time.Second/2)
		}
	}()
	return pod, nil
}

func (p *Pod) live(ctx context.Context, c *Cluster, stored *corev1.Pod, opts PodOptions) error {
	container, err := c.NewContainer(stored)
	if err != nil {
		return err
	}
	// env replaces itself with the program, so signals reach the program.
	process, err := c.Run("env", slices.Concat(container.Env(), opts.Command)...)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.lives = append(p.lives, process)
	p.mu.Unlock()
	select {
	case <-process.Done():
	case <-ctx.Done():
		process.Kill()
	}
	if opts.Unreported {
		return nil
	}
	return container.ReportEnd(context.WithoutCancel(ctx), c.Client, Ending(process, opts.OutOfMemory))
}

// Lives returns the Pod's processes, the present one last.
func (p *Pod) Lives() []*Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.lives)
}

// Stop kills the Pod's process, and starts no other.
func (p *Pod) Stop() error {
	p.stop()
	<-p.stopped
	return p.err
}
