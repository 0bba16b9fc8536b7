package coordinator

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/internal/text"
)

// setPins records the pinned keys. A key that is no longer pinned stays until nobody can be working on its partition,
// because from then on an object that is left there moves without a drain.
func setPins(ring *v1alpha1.Ring, needed v1alpha1.PartitionSet, table table.Table) {
	for _, row := range table.Rows {
		needed = needed.Union(row.Releasing)
	}
	ring.Status.PinnedKeys = slices.DeleteFunc(placement.Pins(ring), func(pin v1alpha1.PinnedKey) bool {
		return !needed.Has(int(pin.Partition))
	})
}

// setBalance puts no measured figure into the condition, since each change of it is a write that every member sees.
func setBalance(
	ring *v1alpha1.Ring, layout placement.Layout, balance balance.Balance, tooBig []string, countErr error,
) {
	ring.Status.MembersNeeded = nil
	if balance.MembersNeeded > 0 {
		ring.Status.MembersNeeded = new(int32(balance.MembersNeeded))
	}
	set := func(status metav1.ConditionStatus, reason, format string, args ...any) {
		ringstatus.SetConditionStatus(ring, v1alpha1.ConditionBalanced, status, reason, fmt.Sprintf(format, args...))
	}
	switch measure := strings.ToLower(string(layout.BalanceBy)); {
	case !layout.ByLoad():
		meta.RemoveStatusCondition(&ring.Status.Conditions, v1alpha1.ConditionBalanced)
	case countErr != nil:
		set(metav1.ConditionUnknown, v1alpha1.ReasonNotMeasured, "Cannot count the objects: %s", objects.Describe(countErr))
	case !balance.Measured:
		set(metav1.ConditionUnknown, v1alpha1.ReasonNotMeasured,
			"No load is known yet, so the members get equal numbers of partitions")
	case len(tooBig) > 0:
		set(metav1.ConditionFalse, v1alpha1.ReasonKeyTooBig,
			"Any member would be more than 10%% above the mean %s with %s alone. "+
				"Pin it to a pool of larger members, or split it by a finer keyExpression", measure, text.EnumerateClauses(tooBig,
				namesInMessage))
	case len(balance.TooFull) > 0:
		set(metav1.ConditionFalse, v1alpha1.ReasonUneven,
			"More than 10%% above the mean %s: %s. Partitions move every %s for as long as that helps",
			measure, text.EnumerateClauses(balance.TooFull, namesInMessage), layout.Interval)
	case balance.InDoubt:
		set(metav1.ConditionUnknown, v1alpha1.ReasonUncertain,
			"A member seems more than 10%% above the mean %s, but the load is too new or too noisy "+
				"to move partitions by. If this lasts, lengthen placement.interval", measure)
	default:
		set(metav1.ConditionTrue, v1alpha1.ReasonWithinTolerance, "No member is known to be more than 10%% above the mean %s",
			measure)
	}
}

// exportBalance has no series for what is not known, so that an autoscaler does not read a zero.
func exportBalance(ring string, balance balance.Balance) {
	if balance.MembersNeeded > 0 {
		metrics.MembersNeeded.WithLabelValues(ring).Set(float64(balance.MembersNeeded))
	} else {
		metrics.MembersNeeded.DeleteLabelValues(ring)
	}
	if balance.Ratio > 0 {
		metrics.Imbalance.WithLabelValues(ring).Set(balance.Ratio)
	} else {
		metrics.Imbalance.DeleteLabelValues(ring)
	}
}
