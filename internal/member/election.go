package member

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/assign"
	"github.com/signet-k8s/signet/internal/member/request"
	"github.com/signet-k8s/signet/internal/sleep"
)

// pollInterval spaces the reads of a replica that stands by. Up to as much again is added at random.
const pollInterval = time.Second

// election is the state by which a member comes to work on everything while there is no Ring.
//
// A candidate creates an ordinary member's Lease, and only then reads the Ring and the other Leases. It wins if
// there is no Ring to join and no other Lease is live. Of two candidates, at least one sees the other. A Ring that
// comes later grants nothing until every live Lease has answered its first table, and this Lease never answers.
//
// A Ring whose members are in another namespace does not see the Lease, so its members wait for that themselves.
type election struct {
	standingBy atomic.Bool
	// The rest belongs to HoldLease's goroutine, or to the one that it starts in stand and waits for.
	rivals rivals
	// joinedIn is the namespace of the latest Lease that the member had in a Ring.
	joinedIn string
}

func (e *election) joined(namespace string) {
	e.standingBy.Store(false)
	e.rivals, e.joinedIn = rivals{}, namespace
}

func forElection(lease *coordinationv1.Lease) bool {
	return lease.Annotations[v1alpha1.AnnotationElected] == "true"
}

// awaitRingOrVacancy returns a Ring that the member may join, or nil if it should stand for election.
func (m *Member) awaitRingOrVacancy(ctx context.Context) (*v1alpha1.Ring, error) {
	for mayStand := m.opts.MayStand; ctx.Err() == nil; {
		state := m.Tracker.Snapshot()
		joinable := m.Joinable(state.Ring)
		if joinable && m.leaseNamespace(state.Ring) == m.opts.ElectionNamespace {
			return state.Ring, nil
		}
		live, err := m.liveRivals(ctx, "")
		m.election.standingBy.Store(err == nil)
		switch {
		case err != nil && ctx.Err() == nil:
			m.opts.Log.Error(err, "Cannot tell whether another replica is working; retrying")
		case err == nil && joinable && !slices.ContainsFunc(live, forElection):
			return state.Ring, nil
		case err == nil && !joinable && len(live) == 0 && mayStand == nil && !m.mayHaveUnseenMembers(state.Ring):
			return nil, nil
		}
		select {
		case <-mayStand:
			mayStand = nil
		case <-state.Changed:
		case <-time.After(wait.Jitter(pollInterval, 1)):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// mayHaveUnseenMembers reports whether a Ring that is being deleted has members at work whose Leases liveRivals does not list.
func (m *Member) mayHaveUnseenMembers(ring *v1alpha1.Ring) bool {
	return ring != nil && !slices.Contains([]string{"", m.opts.ElectionNamespace, m.election.joinedIn}, m.leaseNamespace(ring)) &&
		slices.ContainsFunc(ring.Status.Members, func(row v1alpha1.MemberStatus) bool { return row.Partitions+row.Releasing != "" })
}

// stand tries to win the election with a new Lease, and resigns when a Ring takes over. Call stop once the Lease has ended.
func (m *Member) stand(ctx context.Context, leaseName string, sent time.Time) (stop func()) {
	win, resign := m.Tracker.SetElectionLease(leaseName, m.opts.LeaseDuration, sent)
	ctx, cancel := context.WithCancel(ctx)
	var standing sync.WaitGroup
	won := false
	standing.Go(func() {
		defer resign()
		if won = m.isUnopposed(ctx, leaseName); won {
			win()
			m.opts.Log.Info("Elected to work on every object until there is a Ring", "member", leaseName)
			m.awaitTakeover(ctx, leaseName)
		}
	})
	return func() {
		cancel()
		if standing.Wait(); !won {
			time.Sleep(wait.Jitter(10*time.Millisecond, 30)) // Candidates that saw each other must not try again together.
		}
	}
}

func (m *Member) isUnopposed(ctx context.Context, leaseName string) bool {
	ring, _, err := m.readRing(ctx)
	var live []*coordinationv1.Lease
	if err == nil {
		live, err = m.liveRivals(ctx, leaseName)
	}
	if err != nil {
		m.opts.Log.Error(err, "Cannot stand for election; retrying")
		sleep.For(ctx, pollInterval)
	}
	return err == nil && len(live) == 0 && !m.Joinable(ring) && !m.mayHaveUnseenMembers(ring)
}

// awaitTakeover returns once the members of a Ring can do the elected member's work, or ctx ends.
func (m *Member) awaitTakeover(ctx context.Context, leaseName string) {
	tidy := time.NewTicker(endedRetention)
	defer tidy.Stop()
	for ctx.Err() == nil {
		state := m.Tracker.Snapshot()
		var obstacle error
		switch ring := state.Ring; {
		case !m.Joinable(ring):
			if ring != nil && ring.DeletionTimestamp == nil {
				obstacle = wrongType(ring)
			}
		case !assign.ReadTable(&ring.Status).Granted().IsEmpty():
			return // The coordinator has not waited for this Lease.
		case isStamped(ring):
			if obstacle = m.checkRights(ctx, m.memberRights(ring)); obstacle == nil {
				m.opts.Log.Info("Handing over to the Ring's members", "member", leaseName)
				return
			}
		}
		if obstacle != nil && ctx.Err() == nil {
			m.opts.Log.Error(obstacle, "Still working on every object")
		}
		select {
		case <-state.Changed:
		case <-tidy.C:
			_, _ = m.liveRivals(ctx, leaseName) // This only deletes old Leases, which can wait for the next round.
		case <-ctx.Done():
		}
	}
}

// isStamped reports whether the server has been over the Ring's objects, so that members would find them.
func isStamped(ring *v1alpha1.Ring) bool {
	backfilled := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBackfilled)
	return meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionReady) && backfilled != nil &&
		backfilled.Reason != v1alpha1.ReasonInProgress && backfilled.Reason != v1alpha1.ReasonSuspended
}

// liveRivals returns the Leases, other than the one named, whose holders may be working. In the
// coordinator's place, it fences those that have run out, and deletes those that ended long ago.
func (m *Member) liveRivals(ctx context.Context, own string) ([]*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()
	var others []coordinationv1.Lease
	for _, namespace := range slices.Compact([]string{m.opts.ElectionNamespace, m.election.joinedIn}) {
		if namespace == "" {
			continue
		}
		list := &coordinationv1.LeaseList{}
		if err := m.client.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.LabelRing: m.opts.Ring}); err != nil {
			return nil, err
		}
		others = append(others, slices.DeleteFunc(list.Items, func(lease coordinationv1.Lease) bool { return lease.Name == own })...)
	}
	found := m.election.rivals.observe(time.Now(), others)
	for _, lease := range found.expired {
		fenced := lease.DeepCopy()
		// The update conflicts if the Lease has been renewed since.
		if fenced.Spec.HolderIdentity = nil; m.client.Update(ctx, fenced) != nil {
			found.live = append(found.live, lease)
		} else {
			delete(m.election.rivals.seen, lease.UID)
		}
	}
	for _, lease := range found.ended {
		if m.Tracker.Snapshot().Ring == nil {
			_ = m.client.Delete(ctx, lease, client.Preconditions{UID: &lease.UID}) // Members need not have this right.
		}
	}
	return found.live, nil
}
