package member

import (
	"errors"
	"fmt"
)

// Ready returns why the member could not serve a share, or nil if it could. It does not wait for one:
// in a rolling update, a share comes only when an old member leaves, and that waits for readiness.
func (m *Member) Ready() error {
	switch state := m.Tracker.Snapshot(); {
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
		return fmt.Errorf("the Lease %s is not in the table of Ring %s yet, so check that the Signet server is running", state.LeaseName, m.opts.Ring)
	default:
		return errors.New("the member has no Lease, so see its log")
	}
}
