package builtin

import (
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/cascade"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/report"
	"github.com/signet-k8s/signet/internal/text"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const namesInMessage = 5

func pausedMessage(obj *object) string {
	if lifecycle.IsPaused(obj) {
		return "Held by the label " + v1alpha1.LabelPaused
	}
	return "Held by the label " + v1alpha1.LabelPaused + " on its owner"
}

func waitingState(obj *object, result cascade.Outcome, paused bool) report.State {
	s := report.State{Reason: v1alpha1.ReasonDeletingDependents, Message: "Waiting for " + enumerate(result.Remaining)}
	if result.Err != nil {
		s.Message = "Could not delete all dependents: " + objects.Describe(result.Err)
	}
	if paused {
		s = report.State{Reason: v1alpha1.ReasonPaused, Message: pausedMessage(obj) + ". " + s.Message}
	}
	return s
}

// enumerate counts dependents and names the first few, so that a message stays small.
func enumerate(names []string) string {
	slices.Sort(names)
	if len(names) == 0 {
		return "0 dependents"
	}
	return text.Count(len(names), "dependent") + ": " + text.Enumerate(names, namesInMessage)
}
