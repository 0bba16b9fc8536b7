package shard

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
)

const (
	canaryInterval = 2 * time.Second
	// canaryPatience gives up on a canary that has not begun, as when a predicate has dropped it.
	canaryPatience = 20 * time.Second
)

// sendCanaries has an object that is picked at random reconciled now and then, while it is in doubt whether failures
// are the doing of a member or of some objects. A member may have no other work by which to tell.
func (m *Member) sendCanaries(ctx context.Context) {
	var sent time.Time
	for sleep.For(ctx, canaryInterval) {
		share := slices.Collect(m.Partitions().All())
		if len(share) == 0 {
			m.reconciles.recent.EndRun()
		}
		if last := m.reconciles.canary.Load(); last != nil && (time.Since(sent) < canaryPatience ||
			m.anyInHand(ctx, func(h *inHand) bool { return h.Key == *last })) {
			continue
		}
		failing, lastSuccess := m.reconciles.recent.Doubts(time.Now())
		if !failing {
			m.retryCanaries(ctx, lastSuccess)
		}
		if !failing && (!m.isAnyMemberFailing() || time.Since(lastSuccess) < canaryInterval) {
			continue
		}
		rand.Shuffle(len(share), func(i, j int) { share[i], share[j] = share[j], share[i] })
		for _, partition := range share {
			if sample := m.cache.Sample(partition, 1); len(sample) > 0 && m.mayWorkOn(new(sample[0].ObjectName())) {
				sent = time.Now()
				m.reconciles.canary.Store(&sample[0])
				m.cache.Announce(ctx, sample[0])
				break
			}
		}
	}
}

// retryCanaries queues those that failed before a success. Each failure doubled the object's back-off, which would keep
// it waiting long after an outage.
func (m *Member) retryCanaries(ctx context.Context, lastSuccess time.Time) {
	for key := range m.reconciles.failedCanaries.Select(lastSuccess.After) {
		m.reconciles.failedCanaries.Delete(key)
		m.cache.Announce(ctx, key)
	}
}

func (m *Member) isAnyMemberFailing() bool {
	ring := m.membership.Tracker.Snapshot().Ring
	if ring == nil {
		return false
	}
	assigned := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionAssigned)
	return assigned != nil && assigned.Reason == v1alpha1.ReasonFailingReconciles
}
