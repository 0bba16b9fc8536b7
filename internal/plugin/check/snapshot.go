package check

import (
	"context"
	"errors"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
)

// snapshot is one look at everything but the Rings' objects. Each part has the error of reading it.
type snapshot struct {
	// now is the API server's time.
	now time.Time

	leader    cluster.Leader
	leaderErr error
	// leaderRenews is whether the Lease was seen to change, which no wrong clock can fake or hide.
	leaderRenews bool

	configs    []admissionregistrationv1.MutatingWebhookConfiguration
	configsErr error

	rings    []ringState
	ringsErr error
	// allRings is whether rings was meant to hold every Ring.
	allRings bool
}

type ringState struct {
	*v1alpha1.Ring
	members    []cluster.Member
	membersErr error
}

func (c *Checker) read(ctx context.Context) (*snapshot, error) {
	s := &snapshot{allRings: c.Ring == ""}
	var rings []v1alpha1.Ring
	rings, s.ringsErr = c.Cluster.RingOrAll(ctx, c.Ring)
	if errors.Is(s.ringsErr, cluster.ErrNoRing) {
		return nil, s.ringsErr
	}
	for _, ring := range rings {
		state := ringState{Ring: &ring}
		state.members, state.membersErr = c.Cluster.Members(ctx, &ring)
		s.rings = append(s.rings, state)
	}
	s.configs, s.configsErr = c.Cluster.WebhookConfigurations(ctx)
	s.leader, s.leaderErr = c.Cluster.Leader(ctx)
	s.now = c.Cluster.Now()
	return s, ctx.Err()
}
