package member

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/table"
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
	// ringNamespace is where the latest Ring had its members, for as long as one of them may be working.
	// refusals lasts while its Leases may not be listed.
	ringNamespace string
	refusals      streak.Streak
}

func (e *election) joined(namespace string) {
	e.standingBy.Store(false)
	e.rivals, e.ringNamespace = rivals{}, namespace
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
		live, err := m.liveRivals(ctx, state.Ring, "")
		m.election.standingBy.Store(err == nil)
		switch {
		case err != nil && ctx.Err() == nil:
			m.opts.Log.Error(err, "Cannot tell whether another replica is working; retrying")
		case err == nil && joinable && !slices.ContainsFunc(live, forElection):
			return state.Ring, nil
		case err == nil && !joinable && len(live) == 0 && mayStand == nil:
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

// stand tries to win the election with a new Lease, and resigns when a Ring takes over. Call stop once the Lease has
// ended.
func (m *Member) stand(ctx context.Context, leaseName string, sent time.Time) (stop func()) {
	win, resign := m.Tracker.SetElectionLease(leaseName, m.opts.LeaseDuration, sent)
	ctx, cancel := context.WithCancel(ctx)
	var standing sync.WaitGroup
	won := false
	standing.Go(func() {
		defer resign()
		won = m.isUnopposed(ctx, leaseName)
		if won {
			win()
			m.opts.Log.Info("Elected to work on every object until there is a Ring", "member", leaseName)
			m.awaitTakeover(ctx, leaseName)
		}
	})
	return func() {
		cancel()
		standing.Wait()
		if !won {
			time.Sleep(wait.Jitter(10*time.Millisecond, 30)) // Candidates that saw each other must not try again together.
		}
	}
}

func (m *Member) isUnopposed(ctx context.Context, leaseName string) bool {
	ring, _, err := m.readRing(ctx)
	var live []*coordinationv1.Lease
	if err == nil {
		live, err = m.liveRivals(ctx, ring, leaseName)
	}
	if err != nil {
		m.opts.Log.Error(err, "Cannot stand for election; retrying")
		sleep.For(ctx, pollInterval)
	}
	return err == nil && len(live) == 0 && !m.Joinable(ring)
}

// awaitTakeover returns once the members of a Ring can do the elected member's work, or ctx ends.
func (m *Member) awaitTakeover(ctx context.Context, leaseName string) {
	tidy := time.NewTicker(endedRetention)
	defer tidy.Stop()
	reported := &takeoverObstacle{}
	m.AddFailureSource(ctx, reported)
	for ctx.Err() == nil {
		state := m.Tracker.Snapshot()
		var obstacle, own error
		switch ring := state.Ring; {
		case !m.Joinable(ring):
			if ring != nil && ring.DeletionTimestamp == nil {
				obstacle = wrongType(ring)
			}
		case !table.Read(&ring.Status).Granted().IsEmpty():
			return // The coordinator has not waited for this Lease.
		case backfilled(ring).Status == metav1.ConditionTrue:
			own = m.couldServe(ctx, ring)
			if own == nil {
				m.opts.Log.Info("Handing over to the Ring's members", "member", leaseName)
				return
			}
		case backfilled(ring).Status == metav1.ConditionFalse && backfilled(ring).Reason != v1alpha1.ReasonInProgress:
			obstacle = fmt.Errorf("members would not find every object: %s", backfilled(ring).Message)
		}
		reported.err.Store(&own)
		obstacle = cmp.Or(obstacle, own)
		if obstacle != nil && ctx.Err() == nil {
			m.opts.Log.Error(obstacle, "Still working on every object")
		}
		select {
		case <-state.Changed:
		case <-tidy.C:
			_, _ = m.liveRivals(ctx, state.Ring, leaseName) // This only deletes old Leases, which can wait for the next round.
		case <-ctx.Done():
		}
	}
}

// takeoverObstacle puts the reason why the elected member cannot join on its Lease, and so on the Ring.
type takeoverObstacle struct{ err atomic.Pointer[error] }

func (o *takeoverObstacle) Failures() []request.Failure {
	if err := ptr.Deref(o.err.Load(), nil); err != nil {
		return []request.Failure{
			{
				Problem: request.Problem{
					Sentence: "Works on every object, and will not hand over: " + err.Error(), WithObjects: true,
				}, Last: time.Now(),
			},
		}
	}
	return nil
}

func (*takeoverObstacle) Recheck(context.Context) {}

// backfilled returns the Ring's condition of that type, or the zero value if it has none for its current spec.
func backfilled(ring *v1alpha1.Ring) metav1.Condition {
	if c := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBackfilled); c != nil &&
		c.ObservedGeneration == ring.Generation {
		return *c
	}
	return metav1.Condition{}
}

// couldServe returns why this program could not do its work as a member of the Ring.
func (m *Member) couldServe(ctx context.Context, ring *v1alpha1.Ring) error {
	if err := m.checkRights(ctx, m.memberRights(ring)); err != nil {
		return err
	}
	if _, err := m.createLease(ctx, ring, m.newLeaseName(), client.DryRunAll); err != nil {
		return fmt.Errorf("cannot create a Lease in the Ring's members.namespace: %w", err)
	}
	if m.opts.CheckRing != nil {
		return m.opts.CheckRing(ring)
	}
	return nil
}
