package membership_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/ring/membership"
)

func TestWhatProvesAMemberDead(t *testing.T) {
	const line = "signet.dev/member=m"
	now := time.Now()
	type ended = corev1.ContainerStateTerminated
	padded := func(before, after string, size int) string {
		return before + strings.Repeat("x", size-len(before)-len(after)) + after
	}
	for name, c := range map[string]struct {
		ended
		want bool
	}{
		"the line":                  {ended{Message: line + "\n", FinishedAt: metav1.Time{Time: now}}, true},
		"without a line break":      {ended{Message: line}, true},
		"among others":              {ended{Message: line + "0\n" + line + "\npanic"}, true},
		"another member":            {ended{Message: line + "0\n"}, false},
		"the end of a line":         {ended{Message: "not " + line + "\n"}, false},
		"no message":                {ended{Reason: "OOMKilled"}, false},
		"a container that was lost": {ended{Message: line + "\n", Reason: "ContainerStatusUnknown"}, false},
		"a namesake before the Lease": {
			ended{Message: line + "\n", FinishedAt: metav1.Time{Time: now.Add(-time.Second)}}, false,
		},
		"a last line that may be cut":   {ended{Message: padded("", "\n"+line, 3072)}, false},
		"a whole last line, when cut":   {ended{Message: padded("", "\n"+line+"\n", 3072)}, true},
		"a first line that may be cut":  {ended{Message: padded(line+"\n", "", 3072)}, false},
		"a first line in a long report": {ended{Message: padded(line+"\n", "", 3071)}, true},
		"one long line":                 {ended{Message: padded(line, "", 3072)}, false},
	} {
		state := corev1.ContainerState{Terminated: &c.ended}
		for _, status := range []corev1.PodStatus{
			{ContainerStatuses: []corev1.ContainerStatus{{}, {State: state}}},
			{ContainerStatuses: []corev1.ContainerStatus{{LastTerminationState: state}}},
			{InitContainerStatuses: []corev1.ContainerStatus{{LastTerminationState: state}}},
		} {
			found := membership.Terminations(&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: corev1.PodSpec{
					Containers: make([]corev1.Container, 4),
				}, Status: status,
			})
			dead := func(pod string) bool {
				return slices.ContainsFunc(found, func(t membership.Termination) bool {
					return t.Proves(balance.Lease{Name: "m", Pod: pod, Created: now})
				})
			}
			if dead("p") != c.want || dead("other") || dead("") {
				t.Errorf("%s: read as %.200v, want proof: %t", name, found, c.want)
			}
		}
	}
}

func TestOddAnnotationsLeaveALeaseValid(t *testing.T) {
	read := func(key, value string) balance.Lease {
		return membership.Of(&v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "r"}}).ReadLease(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Name: "m", Labels: map[string]string{v1alpha1.LabelRing: "r"}, Annotations: map[string]string{key: value},
			},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: new("m"), LeaseDurationSeconds: new(int32(1))},
		})
	}
	for _, value := range []string{strings.Repeat("a", 200_000), "a\x00\nb", "../b"} {
		if lease := read(v1alpha1.AnnotationPod, value); lease.Pod != "" || lease.Problem != "" {
			t.Errorf("the Pod %.20q is read as %.20q, with the problem %q", value, lease.Pod, lease.Problem)
		}
		if lease := read(v1alpha1.AnnotationRevision, value); len(lease.Revision) > 310 ||
			strings.ContainsAny(lease.Revision, "\x00\n") || lease.Problem != "" {
			t.Errorf("the revision %.20q is read as %.400q, with the problem %q", value, lease.Revision, lease.Problem)
		}
	}
	if !read(v1alpha1.AnnotationElected, "true").Leaving {
		t.Error("an elected replica may get a share")
	}
}
