package member

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// joinPatience is how long a new replica is not ready although no other is known to do better.
const joinPatience = 10 * time.Second

// Fault returns why the member could not serve a share, or nil if it could. It does not wait for one:
// in a rolling update, a share comes only when an old member leaves, and that waits for readiness.
func (m *Member) Fault() error { return m.faultIn(m.Tracker.Snapshot()) }

func (m *Member) faultIn(state inflight.Snapshot) error {
	switch {
	// An elected member that keeps a faulty Ring waiting is the one that serves.
	case state.Problem.Sentence != "" && (!state.Elected || !state.Problem.WithObjects):
		return errors.New(state.Problem.Sentence)
	case state.Listed || state.ForElection || m.election.standingBy.Load():
		return nil
	case !state.RingRead:
		return fmt.Errorf("the member has not read Ring %s yet", m.opts.Ring)
	case m.opts.ElectionNamespace == "" && (state.Ring == nil || state.Ring.DeletionTimestamp != nil):
		return fmt.Errorf("there is no Ring %s", m.opts.Ring)
	case state.LeaseName != "":
		return fmt.Errorf("the Lease %s is not in the table of Ring %s yet, so check that the Signet server is running",
			state.LeaseName, m.opts.Ring)
	default:
		return errors.New("the member has no Lease, so see its log")
	}
}

// Ready returns the Fault only if an older replica would not have it, so that it stops a rollout. A fault that all
// replicas share must not take them out of their Service, because the program's webhooks would go down with them.
func (m *Member) Ready() error {
	fault := m.Fault()
	if fault == nil {
		m.readiness.hasServed.Store(true)
		return nil
	}
	starting := !m.readiness.hasServed.Load() && !m.readiness.hasWaited.Load()
	if starting || m.readiness.peerDoesBetter.Load() {
		return fault
	}
	return nil
}

type readiness struct {
	// hasServed is set once the member has had no fault.
	hasServed atomic.Bool
	// hasWaited is set once joinPatience has passed, and the member has then looked at its peers.
	hasWaited      atomic.Bool
	peerDoesBetter atomic.Bool
}

// comparePeers reads the other members' Leases, but only while this one has a fault.
func (m *Member) comparePeers(ctx context.Context) {
	began := time.Now()
	for sleep.For(ctx, time.Second) {
		state := m.Tracker.Snapshot()
		if m.faultIn(state) == nil {
			m.readiness.hasServed.Store(true)
			m.readiness.peerDoesBetter.Store(false)
		} else if better, err := m.findBetterPeer(ctx, state); err == nil {
			m.readiness.peerDoesBetter.Store(better)
		}
		m.readiness.hasWaited.Store(time.Since(began) >= joinPatience)
	}
}

// findBetterPeer reports whether a member that serves partitions is of another revision. Any such member counts against
// a replica that has never got as far as waiting for the server, because revisions are not always known.
func (m *Member) findBetterPeer(ctx context.Context, state inflight.Snapshot) (bool, error) {
	if !m.Joinable(state.Ring) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()
	ownFault := !m.readiness.hasServed.Load() && (state.LeaseName == "" || state.Problem.Sentence != "")
	for _, row := range state.Ring.Status.Members {
		if row.Partitions == "" || row.Name == state.LeaseName {
			continue
		}
		peer := &coordinationv1.Lease{}
		err := m.client.Get(ctx, client.ObjectKey{Namespace: m.leaseNamespace(state.Ring), Name: row.Name}, peer)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return false, err
		}
		if serves(peer, time.Now()) &&
			(ownFault || peer.Annotations[v1alpha1.AnnotationRevision] != m.identity[v1alpha1.AnnotationRevision]) {
			return true, nil
		}
	}
	return false, nil
}

func serves(peer *coordinationv1.Lease, now time.Time) bool {
	return lease.SeemsLive(peer, now) && peer.Annotations[v1alpha1.AnnotationProblem] == ""
}
