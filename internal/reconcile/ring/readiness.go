package ring

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/reconcile/ringstatus"
	"github.com/signet-k8s/signet/internal/rulebook"
	"github.com/signet-k8s/signet/internal/stamp"
)

// readiness is the outcome of a pass. With no reason, the status stays as it is.
type readiness struct {
	reason, message string
	// stalled is whether only an edit can help; retry, whether the cause may pass without an event.
	stalled, retry bool
}

// check says whether the Ring can be registered.
func (r *reconciler) check(ctx context.Context, ring *v1alpha1.Ring, entry *rulebook.Entry) (readiness, error) {
	if len(entry.Problems) > 0 {
		messages := make([]string, len(entry.Problems))
		for i, problem := range entry.Problems {
			messages[i] = problem.Error()
		}
		if entry.Unresolved() {
			return readiness{reason: v1alpha1.ReasonResourceNotFound, message: ringstatus.Enumerate(messages, 8)}, nil
		}
		return readiness{reason: v1alpha1.ReasonInvalidSpec, message: ringstatus.Enumerate(messages, 8), stalled: true}, nil
	}

	if ring.Spec.Members.Label != "" {
		var rings v1alpha1.RingList
		if err := r.client.List(ctx, &rings, client.UnsafeDisableDeepCopy); err != nil {
			return readiness{}, err
		}
		if problem := stamp.LabelConflict(ring, rings.Items); problem != nil {
			return readiness{reason: v1alpha1.ReasonLabelClaimed, message: problem.Error(), stalled: true, retry: true}, nil
		}
	}

	missing, err := r.rights.missing(ctx, ring, entry.Rules)
	if err != nil {
		return readiness{}, err
	}
	if len(missing) > 0 {
		return readiness{reason: v1alpha1.ReasonMissingRights, message: missingRightsMessage(missing), retry: true}, nil
	}
	return readiness{reason: v1alpha1.ReasonRegistered, message: "The webhook stamps by this spec"}, nil
}
