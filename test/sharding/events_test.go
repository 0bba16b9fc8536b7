package sharding

import (
	"fmt"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestARolloutAFailoverAndAFenceEachLeaveOneEvent(t *testing.T) {
	s := startRing(t)
	for i, revision := range []string{"old", "new"} {
		lease := s.lease(revision, 300)
		lease.Annotations = map[string]string{v1alpha1.AnnotationRevision: revision}
		s.Create(lease)
		s.awaitRow(revision, []string{"0-11", ""}[i], "")
	}
	s.Patch(s.lease("old", 300),
		fmt.Sprintf(`{"metadata":{"annotations":{%q:"It is blind"}}}`, v1alpha1.AnnotationProblem))
	s.awaitRow("old", "", "0-11")
	s.Create(s.lease("dead", 1))

	// Events are sent in order, so the last shows that no more of the others are to come.
	testbed.Equal(t, "the fences", s.AwaitRingEvent(v1alpha1.EventMemberFenced, "dead", "not renewed"), 1)
	testbed.Equal(t, "the failovers", s.AwaitRingEvent(v1alpha1.EventFailedOver, "of old", "It is blind"), 1)
	testbed.Equal(t, "the rollouts", s.AwaitRingEvent(v1alpha1.EventRolloutStarted, `"new"`), 1)
}
