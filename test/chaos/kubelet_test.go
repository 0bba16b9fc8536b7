//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// container is what a kubelet keeps for one process of a Pod.
type container struct {
	pod            *corev1.Pod
	terminationLog string
}

func newContainer(dir string, pod *corev1.Pod) (container, error) {
	file, err := os.CreateTemp(dir, "termination-log-")
	if err != nil {
		return container{}, err
	}
	return container{pod: pod, terminationLog: file.Name()}, file.Close()
}

func (c container) env() []string {
	return []string{"POD_NAME=" + c.pod.Name, "SIGNET_TERMINATION_LOG=" + c.terminationLog}
}

// reportEnd puts what the process wrote to its termination log into the Pod's status.
func (c container) reportEnd(ctx context.Context, api client.Client, finished time.Time) error {
	message, err := os.ReadFile(c.terminationLog)
	if err != nil {
		return err
	}
	return patchStatus(ctx, api, c.pod, corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "main", LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: "Error", Message: string(message), FinishedAt: metav1.Time{Time: finished},
		}},
	}}})
}

// patchStatus sets the fields that status has.
func patchStatus(ctx context.Context, api client.Client, pod *corev1.Pod, status corev1.PodStatus) error {
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": status})
	if err != nil {
		return err
	}
	return api.Status().Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

func readiness(status corev1.ConditionStatus) []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()}}
}
