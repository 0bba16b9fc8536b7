package check

import (
	"cmp"
	"context"
	"errors"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
)

// newRingProbeTime is how long a server may take to write Reachable once a Ring is ready.
const newRingProbeTime = 15 * time.Second

// snapshot holds everything that the check reads except the Rings' objects, each part with its read error.
type snapshot struct {
	// now is the API server's time.
	now time.Time
	// taken is this machine's.
	taken time.Time

	leader    cluster.Leader
	leaderErr error
	// leaderRenewed is whether the check saw the Lease change, which proves life even if a clock is wrong.
	leaderRenewed bool

	configs    []admissionregistrationv1.MutatingWebhookConfiguration
	configsErr error

	rings    []ringState
	ringsErr error
	// allRings is false if the user asked for one Ring only.
	allRings bool
}

type ringState struct {
	*v1alpha1.Ring
	members    []cluster.Member
	membersErr error
}

func takeSnapshot(ctx context.Context, c *cluster.Cluster, ringName string) (*snapshot, error) {
	rings, err := c.RingOrAll(ctx, ringName)
	if errors.Is(err, cluster.ErrNoRing) {
		return nil, err
	}
	s := &snapshot{ringsErr: err, allRings: ringName == ""}
	for _, ring := range rings {
		state := ringState{Ring: &ring}
		state.members, state.membersErr = c.Members(ctx, &ring)
		s.rings = append(s.rings, state)
	}
	s.configs, s.configsErr = c.WebhookConfigurations(ctx)
	s.leader, s.leaderErr = c.Leader(ctx)
	s.now, s.taken = c.Now(), time.Now()
	return s, ctx.Err()
}

func (s *snapshot) serverNamespace() string {
	return cmp.Or(s.leader.Namespace, cluster.DefaultServerNamespace)
}

// correctLeaderState sets the leader's state by whether its Lease changed since the first snapshot. The Lease's
// timestamp can mislead: the server's clock may be wrong, and it looks recent for a while after a kill.
func (s *snapshot) correctLeaderState(first cluster.Leader, watched time.Duration) {
	switch {
	case s.leader.Holder == "":
	case !s.leader.Renewed.Equal(first.Renewed):
		s.leaderRenewed = true
		// After a longer watch, the renewal may itself be too old to show that the leader is alive.
		if watched <= s.leader.Duration && first.State != cluster.Unknown {
			s.leader.State = cluster.Live
		}
	case watched >= s.leader.Duration*2/3:
		// A leader exits once it has failed to renew for this long.
		s.leader.State = cluster.Silent
	}
}

// awaitsFirstProbe reports whether a Ring lacks Reachable because it is new.
func (s *snapshot) awaitsFirstProbe(ring ringState) bool {
	ready := ringstatus.Current(ring.Ring, v1alpha1.ConditionReady)
	return isTrue(ready) && s.now.Sub(ready.LastTransitionTime.Time) < newRingProbeTime &&
		meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReachable) == nil
}

func isTrue(c *metav1.Condition) bool { return c != nil && c.Status == metav1.ConditionTrue }
