// Package ringstatus reads and writes a Ring's status, for the controllers that share it and for the plugin.
package ringstatus

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/text"
)

const maxMessageBytes = 4096

// Save writes ring's status if it differs from before's. It fails with a conflict unless before is
// the latest version; the newer one then arrives as an event, so a controller need not retry.
func Save(ctx context.Context, c client.Client, before, ring *v1alpha1.Ring) error {
	if equality.Semantic.DeepEqual(before.Status, ring.Status) {
		return nil
	}
	return c.Status().Patch(ctx, ring, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// SetCondition sets a condition for the Ring's current generation.
func SetCondition(ring *v1alpha1.Ring, conditionType string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	SetConditionStatus(ring, conditionType, status, reason, message)
}

// SetConditionStatus is SetCondition for a condition that may be unknown.
func SetConditionStatus(
	ring *v1alpha1.Ring, conditionType string, status metav1.ConditionStatus, reason, message string,
) {
	message = text.Clip(message, maxMessageBytes)
	meta.SetStatusCondition(&ring.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: message, ObservedGeneration: ring.Generation,
	})
}
