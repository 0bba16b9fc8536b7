package ring

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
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

// failedPass is the outcome of a pass in which a request failed. A Ring that is ready stays ready.
func failedPass(ring *v1alpha1.Ring, err error) readiness {
	switch {
	case ring.DeletionTimestamp != nil:
		return readiness{reason: v1alpha1.ReasonDeleting, message: "Cannot finish the deletion: " + err.Error(), retry: true}
	case ringstatus.StateOf(ring) == ringstatus.Ready:
		return readiness{retry: true}
	default:
		return readiness{
			reason: v1alpha1.ReasonCannotTell, message: "A request of the server's failed, and is being retried: " + err.Error(),
			retry: true,
		}
	}
}

// checkReadiness says whether the Ring can be registered.
func checkReadiness(
	ctx context.Context, reader client.Reader, rights *rightsChecker, ring *v1alpha1.Ring, entry *ringcache.Entry,
) (readiness, error) {
	var messages []string
	for _, problem := range entry.Problems {
		messages = append(messages, problem.Error())
	}
	switch problems := text.EnumerateClauses(messages, 8); entry.StateFromProblems() {
	case ringstatus.CannotTell:
		return readiness{
			reason: v1alpha1.ReasonCannotTell, message: "Discovery failed, and is being retried: " + problems,
		}, nil
	case ringstatus.Blocked:
		return readiness{reason: v1alpha1.ReasonResourceNotFound, message: problems}, nil
	case ringstatus.Invalid:
		return readiness{reason: v1alpha1.ReasonInvalidSpec, message: problems, stalled: true}, nil
	}

	if entry.Rules.ShardLabel != "" {
		var rings v1alpha1.RingList
		if err := reader.List(ctx, &rings, client.UnsafeDisableDeepCopy); err != nil {
			return readiness{}, err
		}
		if problem := stamp.LabelConflict(ring, rings.Items); problem != nil {
			return readiness{reason: v1alpha1.ReasonLabelClaimed, message: problem.Error(), stalled: true, retry: true}, nil
		}
	}

	missing, err := rights.missing(ctx, ring, entry.Rules)
	// If a new leader's access reviews fail, it trusts its predecessor's and keeps the webhook up to date.
	if err != nil && ringstatus.StateOf(ring) != ringstatus.Ready {
		return readiness{}, err
	}
	if len(missing) > 0 {
		return readiness{reason: v1alpha1.ReasonMissingRights, message: missingRightsMessage(missing), retry: true}, nil
	}
	return readiness{reason: v1alpha1.ReasonRegistered, message: "The webhook stamps by this spec"}, nil
}
