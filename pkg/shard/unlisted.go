package shard

import (
	"context"
	"errors"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
)

// checkGuardedKinds returns an error if the Ring leaves out a kind that has a guarded controller. No member would
// reconcile it.
func (m *Member) checkGuardedKinds(ring *v1alpha1.Ring) error {
	for _, resource := range m.cache.GuardedResources() {
		if ring.Spec.Resource(resource) == nil {
			return errors.New("Cannot reconcile " + resource.String() +
				": the Ring does not list them, so add them to its resources")
		}
	}
	return nil
}

// unlistedKinds makes that the member's problem, so that the Ring shows it.
type unlistedKinds struct{ member *Member }

func (u *unlistedKinds) Failures() []request.Failure {
	ring := u.member.membership.Tracker.Snapshot().Ring
	// The server restarts its own members when a Builtin ring changes.
	if !u.member.membership.Joinable(ring) || ring.Spec.Members.Type != v1alpha1.MembersLeases {
		return nil
	}
	if err := u.member.checkGuardedKinds(ring); err != nil {
		return []request.Failure{{Problem: request.Problem{Sentence: err.Error(), WithObjects: true}, Last: time.Now()}}
	}
	return nil
}

func (*unlistedKinds) Recheck(context.Context) {}
