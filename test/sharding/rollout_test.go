package sharding

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// awaitWaiting waits until the Ring says why a member gets nothing, and checks that it has nothing.
func (s scope) awaitWaiting(member, why string) {
	s.t.Helper()
	ring := s.Ring()
	s.Await(ring, func() error { return testbed.Contains(message(ring, v1alpha1.ConditionAssigned), member+" "+why) })
	testbed.Equal(s.t, "the partitions of "+member, rowOf(ring, member).Partitions, "")
}

func (r *replica) awaitLease(t *testing.T) (name string) {
	testbed.Eventually(t, func() error {
		name = r.LeaseName()
		if name == "" {
			return fmt.Errorf("%s has not joined", r.name)
		}
		return nil
	})
	return name
}

func TestARolloutHandsEachShareOverWhole(t *testing.T) {
	s, log := startRing(t), &journal{}
	replicas := []*replica{s.start("old0", shard.Options{}, log.record), s.start("old1", shard.Options{}, log.record)}
	s.settle(replicas...)
	for i, old := range replicas {
		share := old.Partitions()
		replicas[i] = s.start(fmt.Sprint("new", i), shard.Options{Revision: "2"}, log.record)
		s.awaitWaiting(replicas[i].awaitLease(t), "waits for a member of another revision")
		testbed.Equal(t, "the old member's partitions", old.Partitions(), share)
		testbed.Must(t, old.stop())
		s.settle(replicas...)
		testbed.Equal(t, "the new member's partitions", replicas[i].Partitions(), share)
	}
	s.settle(append(replicas, s.start("more", shard.Options{Revision: "2"}, log.record))...)
}

func (s scope) leaseIn(pod, name string, seconds int32) *coordinationv1.Lease {
	lease := s.lease(name, seconds)
	lease.Annotations = map[string]string{v1alpha1.AnnotationPod: pod}
	s.Create(lease)
	return lease
}

func TestARestartedContainerTakesNoSecondShare(t *testing.T) {
	s := startRing(t)
	s.settle(s.start("healthy", shard.Options{}, (&journal{}).record))
	first := s.leaseIn("p", "first", 300)
	s.awaitRow("first", "6-11", "")
	second := s.leaseIn("p", "second", 300)
	s.awaitWaiting("second", "waits for an earlier Lease")
	s.Patch(first, `{"spec":{"holderIdentity":null}}`)
	s.awaitRow("second", "6-11", "")

	// A plain renewal shows that the earlier member is another container's.
	s.leaseIn("p", "third", 300)
	s.awaitWaiting("third", "waits for an earlier Lease")
	s.Patch(second, fmt.Sprintf(`{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro)))
	s.awaitRow("second", "6-9", "10-11")
}

func (s scope) pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: s.Meta(name), Spec: testbed.Deployment(s.Meta(name)).Spec.Template.Spec}
	s.Create(pod)
	return pod
}

// report does what the kubelet does when a container has ended.
func (s scope) report(pod *corev1.Pod, reason, message string) {
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", LastTerminationState: corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: reason, Message: message, FinishedAt: metav1.Now(),
		},
	}}}
	testbed.Must(s.t, s.Client.Status().Update(s.t.Context(), pod))
}

func (s scope) allowWatchingPods() {
	s.Create(&rbacv1.Role{
		ObjectMeta: s.Meta("pods"), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"watch"}},
		},
	},
		&rbacv1.RoleBinding{
			ObjectMeta: s.Meta("pods"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "pods"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: testbed.Namespace, Name: "signet-server"}},
		})
}

// isFenced is for a Lease that is not renewed, and lasts longer than the test.
func (s scope) isFenced(lease *coordinationv1.Lease) bool {
	read := &coordinationv1.Lease{}
	testbed.Must(s.t, client.IgnoreNotFound(s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(lease), read)))
	return read.Spec.HolderIdentity == nil
}

func (s scope) awaitFenced(lease *coordinationv1.Lease) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if !s.isFenced(lease) {
			return fmt.Errorf("%s is not fenced", lease.Name)
		}
		return nil
	})
}

func TestAPodWhoseMembersKeepDyingWaitsLonger(t *testing.T) {
	s := startRing(t)
	s.allowWatchingPods()
	s.settle(s.start("healthy", shard.Options{}, (&journal{}).record))
	pod := s.pod("p")
	for life, wait := range []string{"", "", "1m40s", "3m20s", "5m0s"} {
		lease := s.leaseIn("p", fmt.Sprint("life", life), 100)
		if wait == "" {
			s.awaitRow(lease.Name, "6-11", "")
		} else {
			s.awaitWaiting(lease.Name, "must live for "+wait)
		}
		s.report(pod, "Error", v1alpha1.TerminationLine(lease.Name)+"\n")
		s.AwaitMembers(1)
	}
}

func TestAKilledMemberIsFencedOnTheKubeletsReport(t *testing.T) {
	s := startRing(t)
	binary, err := testbed.Build(t.Context(), "./examples/mirror")
	testbed.Must(t, err)
	pod, logPath := s.pod("p"), filepath.Join(t.TempDir(), "termination-log")
	testbed.Must(t, os.WriteFile(logPath, nil, 0o600))
	process, err := s.Run("env", "POD_NAME=p", "SIGNET_TERMINATION_LOG="+logPath, binary, "--kubeconfig", s.Kubeconfig,
		"--ring="+s.Name, "--lease-duration=300s")
	testbed.Must(t, err)
	t.Cleanup(process.Kill)
	s.AwaitMembers(1)
	survivor := s.start("survivor", shard.Options{}, (&journal{}).record)
	s.AwaitMembers(2)
	process.Kill()
	logged, err := os.ReadFile(logPath)
	testbed.Must(t, err)
	s.report(pod, "OOMKilled", string(logged))

	// Without the right, the Lease stands and the Ring is green.
	refusals := regexp.MustCompile(`"INFO","msg":"No right to watch the members' Pods.*` + s.Name)
	testbed.Eventually(t, func() error {
		if n := len(refusals.FindAllString(server.Log(), -1)); n != 1 {
			return fmt.Errorf("the missing right was logged %d times", n)
		}
		return nil
	})
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	testbed.Must(t, testbed.SharedEvenly(s.Ring(), 2))
	s.allowWatchingPods()
	s.settle(survivor)
}

func TestOnlyAReportOfItsOwnContainerFencesAMember(t *testing.T) {
	s := startRing(t)
	s.allowWatchingPods()
	var standing []*coordinationv1.Lease
	for name, happen := range map[string]func(*corev1.Pod, string){
		"deleted": func(pod *corev1.Pod, _ string) {
			testbed.Must(t, s.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
		},
		"unready": func(pod *corev1.Pod, _ string) {
			pod.Status.Phase = corev1.PodFailed
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
			testbed.Must(t, s.Client.Status().Update(t.Context(), pod))
		},
		"lost":      func(pod *corev1.Pod, line string) { s.report(pod, "ContainerStatusUnknown", line+"\n") },
		"earlier":   func(pod *corev1.Pod, line string) { s.report(pod, "Error", line+"0\n") },
		"elsewhere": func(_ *corev1.Pod, line string) { s.report(s.pod("other"), "Error", line+"\n") },
	} {
		standing = append(standing, s.leaseIn(name, name, 300))
		happen(s.pod(name), v1alpha1.TerminationLine(name))
	}
	// These reports come last on the same watch, and the second takes another pass.
	for _, name := range []string{"dead", "gone"} {
		lease, pod := s.leaseIn(name, name, 300), s.pod(name)
		s.report(pod, "Error", v1alpha1.TerminationLine(name)+"\n")
		if name == "gone" {
			testbed.Must(t, s.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
		}
		s.awaitFenced(lease)
	}
	for _, lease := range standing {
		testbed.Equal(t, "whether "+lease.Name+" is fenced", s.isFenced(lease), false)
	}
}
