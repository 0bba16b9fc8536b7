package check

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/text"
	"github.com/signet-k8s/signet/internal/ringstatus"
)

// firstProbeWithin is how soon after a Ring is ready a server that probes has said something.
const firstProbeWithin = 15 * time.Second

// firstProbes is how long a new leader takes to report a webhook that the API server does not reach. Until
// then Reachable is its predecessor's.
const firstProbes = 8 * time.Second

// awaited says what another look might settle; empty if nothing.
func (s *snapshot) awaited() string {
	if errors.Is(s.ringsErr, cluster.ErrNoCRD) {
		return ""
	}
	if problems := s.judge().with(Problem); len(problems) > 0 {
		// It has to fit on the line that a terminal redraws.
		return text.Clip(problems[0].Message, 55)
	}
	if s.leader.State == cluster.Live && !s.leaderRenews {
		return "the server has yet to renew its Lease"
	}
	if s.leader.State == cluster.Live && s.leader.HeldFor < firstProbes && len(s.rings) > 0 {
		return "the new leader has yet to probe its webhooks"
	}
	for _, ring := range s.rings {
		if s.mayYetProbe(ring) {
			return "the webhook has yet to be probed"
		}
		if slices.ContainsFunc(ring.Status.Conditions, func(c metav1.Condition) bool { return c.Status == metav1.ConditionUnknown }) {
			return "the server is retrying a request"
		}
	}
	return ""
}

// compareLeader corrects the leader's state by what its Lease did while it was watched. The time in a
// Lease is by the server's clock, and stays fresh for a while after the server is killed.
func (s *snapshot) compareLeader(first cluster.Leader, watched time.Duration) {
	switch {
	case s.leader.Holder == "":
	case !s.leader.Renewed.Equal(first.Renewed):
		s.leaderRenews = true
		// One renewal vouches for a Lease's duration, and no longer.
		if watched <= s.leader.Duration && first.State != cluster.Unknown {
			s.leader.State = cluster.Live
		}
	case watched >= s.leader.Duration*2/3:
		// A leader that has failed to renew for this long stops.
		s.leader.State = cluster.Silent
	}
}

// mayYetProbe tells a Ring that is new from one whose server is too old to write Reachable.
func (s *snapshot) mayYetProbe(ring ringState) bool {
	ready := ringstatus.Current(ring.Ring, v1alpha1.ConditionReady)
	return isTrue(ready) && s.now.Sub(ready.LastTransitionTime.Time) < firstProbeWithin &&
		meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReachable) == nil
}
