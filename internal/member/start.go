package member

import (
	"context"
	"sync"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// Start waits for the Ring and checks the member's rights, unless ctx ends first. If it succeeds, the
// member follows the Ring, answers drains and reports problems until stop is called. It goes on after
// ctx has ended, because work that is still finishing depends on it. A member that can be elected
// does not wait, so ring may be nil for it.
func (m *Member) Start(ctx context.Context) (ring *v1alpha1.Ring, stop func(), err error) {
	if err := m.checkRights(ctx, m.baseRights()); err != nil {
		return nil, nil, err
	}
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() { m.ringWatcher.Run(background) })
	running.Go(func() { m.comparePeers(background) })
	if m.opts.ElectionNamespace == "" {
		ring, err = m.awaitRing(ctx)
	} else if state, ok := m.Tracker.Await(ctx, func(s inflight.Snapshot) bool { return s.RingRead }); !ok {
		err = ctx.Err()
	} else if m.Joinable(state.Ring) {
		ring = state.Ring
	}
	if ring != nil {
		err = m.checkRights(ctx, m.memberRights(ring))
	}
	if err != nil {
		stop()
		return nil, nil, err
	}
	m.AddFailureSource(background, m.ringWatcher)
	running.Go(func() { m.runDrainer(background) })
	running.Go(func() { m.reportProblems(background) })
	running.Go(func() { m.recheckFailures(background) })
	return ring, stop, nil
}
