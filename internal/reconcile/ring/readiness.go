package ring

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func (r readiness) status() metav1.ConditionStatus {
	switch r.reason {
	case v1alpha1.ReasonRegistered:
		return metav1.ConditionTrue
	case v1alpha1.ReasonCannotTell:
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionFalse
	}
}

// failedPass is the outcome of a pass that a request cut short. A Ring that is at work stays as it is.
func failedPass(ring *v1alpha1.Ring, err error) readiness {
	switch {
	case ring.DeletionTimestamp != nil:
		return readiness{reason: v1alpha1.ReasonDeleting, message: "Cannot finish the deletion: " + err.Error(), retry: true}
	case ringstatus.Reason(ring, v1alpha1.ConditionReady) == v1alpha1.ReasonRegistered:
		return readiness{retry: true}
	default:
		return readiness{reason: v1alpha1.ReasonCannotTell, message: "A request of the server's failed, and is being retried: " + err.Error(), retry: true}
	}
}

// check says whether the Ring can be registered.
func (r *reconciler) check(ctx context.Context, ring *v1alpha1.Ring, entry *rulebook.Entry) (readiness, error) {
	if len(entry.Problems) > 0 {
		messages := make([]string, len(entry.Problems))
		for i, problem := range entry.Problems {
			messages[i] = problem.Error()
		}
		if entry.InDoubt() {
			return readiness{reason: v1alpha1.ReasonCannotTell, message: "Discovery failed, and is being retried: " + ringstatus.Enumerate(messages, 8)}, nil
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
	// A new leader whose access reviews fail goes by its predecessor's, and keeps the webhook up to date.
	if err != nil && ringstatus.Reason(ring, v1alpha1.ConditionReady) != v1alpha1.ReasonRegistered {
		return readiness{}, err
	}
	if len(missing) > 0 {
		return readiness{reason: v1alpha1.ReasonMissingRights, message: missingRightsMessage(missing), retry: true}, nil
	}
	return readiness{reason: v1alpha1.ReasonRegistered, message: "The webhook stamps by this spec"}, nil
}
