package ringstatus

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// State says whether a Ring's current spec is in force.
type State int

// The states of a Ring.
const (
	// Pending means that the leader, or this replica, has yet to process the spec.
	Pending State = iota
	// Ready means that the webhook stamps by the spec.
	Ready
	// CannotTell means that a request failed. Whatever is registered stays.
	CannotTell
	// Blocked means that something outside the spec is in the way, such as a missing CRD or right.
	Blocked
	// Invalid means that the spec has to be edited.
	Invalid
	// Diverged means that the status says Ready, but this replica cannot compile the spec.
	Diverged
	// Deleting means that the webhook is gone and the stamps are coming off.
	Deleting
)

// StateOf returns the state that the leader has recorded in a Ring's Ready condition.
func StateOf(ring *v1alpha1.Ring) State {
	switch Reason(ring, v1alpha1.ConditionReady) {
	case v1alpha1.ReasonRegistered:
		return Ready
	case "":
		return Pending
	case v1alpha1.ReasonCannotTell:
		return CannotTell
	case v1alpha1.ReasonInvalidSpec:
		return Invalid
	case v1alpha1.ReasonDeleting:
		return Deleting
	default:
		return Blocked
	}
}

// Current returns a condition, or nil if it is missing or about an older generation.
func Current(ring *v1alpha1.Ring, conditionType string) *metav1.Condition {
	if c := meta.FindStatusCondition(ring.Status.Conditions, conditionType); c != nil &&
		c.ObservedGeneration == ring.Generation {
		return c
	}
	return nil
}

// Reason returns the reason of the Current condition, or nothing.
func Reason(ring *v1alpha1.Ring, conditionType string) string {
	if c := Current(ring, conditionType); c != nil {
		return c.Reason
	}
	return ""
}
