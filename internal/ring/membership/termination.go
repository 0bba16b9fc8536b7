package membership

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

// The kubelet reads the last maxContainerMessage bytes of a termination log. Of those it reports the first, up to an
// equal part of maxPodMessages for each container.
const (
	maxContainerMessage = 4 << 10
	maxPodMessages      = 12 << 10
)

// Termination is the kubelet's report that a container has ended, with a Lease that its termination log names.
type Termination struct {
	Pod, Lease string
	// Finished is by the node's clock, and may be zero.
	Finished time.Time
	Death    activity.Death
}

// Terminations reads a Pod's status. Nothing else about a Pod is proof of death: the process of one that is
// deleted, unready or on an unreachable node may be running.
func Terminations(pod *corev1.Pod) []Termination {
	var found []Termination
	containers := len(pod.Spec.Containers) + len(pod.Spec.InitContainers) + len(pod.Spec.EphemeralContainers)
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		for _, ended := range []*corev1.ContainerStateTerminated{
			status.State.Terminated, status.LastTerminationState.Terminated,
		} {
			// With this reason the kubelet has lost track of the container, and has not seen it end.
			if ended == nil || ended.Reason == "ContainerStatusUnknown" {
				continue
			}
			lines := wholeLines(ended.Message, maxPodMessages/max(containers, 1))
			for _, line := range lines {
				if lease, ok := strings.CutPrefix(line, v1alpha1.TerminationLine("")); ok {
					// The clone lets the rest of the message be freed.
					found = append(found, Termination{
						Pod: pod.Name, Lease: strings.Clone(lease), Finished: ended.FinishedAt.Time, Death: deathOf(ended, lease, lines),
					})
				}
			}
		}
	}
	return found
}

// A container that a signal has ended exits with 128 and the signal's number.
const exitOnKill, exitOnTerm = 128 + 9, 128 + 15

func deathOf(ended *corev1.ContainerStateTerminated, lease string, lines []string) activity.Death {
	death := activity.Death{Ending: activity.Crashed, ExitCode: ended.ExitCode, At: max(ended.FinishedAt.Unix(), 0)}
	switch {
	case ended.Reason == "OOMKilled":
		death.Ending = activity.OutOfMemory
	case ended.ExitCode == 0 || ended.ExitCode == exitOnKill || ended.ExitCode == exitOnTerm:
		death.Ending = activity.Killed
	}
	for _, line := range lines {
		if work, ok := strings.CutPrefix(line, v1alpha1.WorkLine(lease, "")); ok {
			death.NamesWork, death.Work = true, activity.ParseWork(work)
		}
	}
	return death
}

// wholeLines leaves out a first or last line that the kubelet may have cut, since its rest could name another Lease.
func wholeLines(message string, limit int) []string {
	lines := strings.Split(message, "\n")
	if len(message) >= limit {
		lines = lines[:len(lines)-1]
	}
	if len(message) >= min(limit, maxContainerMessage) && len(lines) > 0 {
		lines = lines[1:]
	}
	return lines
}

// Proves reports whether the container was that of a Lease's member. One that ended before the Lease was made held
// an earlier Lease of the same name.
func (t Termination) Proves(lease balance.Lease) bool {
	return t.Pod == lease.Pod && t.Lease == lease.Name && (t.Finished.IsZero() || !t.Finished.Before(lease.Created))
}
