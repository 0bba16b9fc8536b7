package coordinator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/text"
)

const namesInMessage = 5

func setConditions(ring *v1alpha1.Ring, p pass) {
	state, plan, shards := p.state, p.plan, p.shards
	reason, message := assignment(state.All().Difference(state.Withheld), plan, p.service)
	if sentence := describeWithheld(ring, p.verdict); sentence != "" && reason == v1alpha1.ReasonAllAssigned {
		reason, message = v1alpha1.ReasonWithheld, sentence
	} else if sentence != "" {
		message += ". " + sentence
	}
	// Members go by this reason, so it comes before one that could last for as long.
	if len(p.verdict.Failing) > 0 && (reason == v1alpha1.ReasonAllAssigned || reason == v1alpha1.ReasonWithheld) {
		reason, message = v1alpha1.ReasonFailingReconciles, describeFailing(p.verdict)
	}
	if sentence := unheld(state.Leases); sentence != "" && reason == v1alpha1.ReasonAllAssigned {
		reason, message = v1alpha1.ReasonObjectsUnheld, sentence
	}
	if len(shards.Down) > 0 {
		reason, message = v1alpha1.ReasonShardDown, describeDown(ring.Spec.Members, shards)
	}
	ringstatus.SetCondition(ring, v1alpha1.ConditionAssigned, reason == v1alpha1.ReasonAllAssigned, reason, message)
	setCordoned(ring, plan.Cordoned)

	switch {
	case len(membership.Of(ring).Names) > 0:
		setListedLeases(ring, shards)
	case len(plan.Refused)+len(plan.Ignored) > 0:
		var parts []string
		if len(plan.Refused) > 0 {
			parts = append(parts, "These Leases get no partitions: "+text.EnumerateClauses(plan.Refused, namesInMessage))
		}
		if len(plan.Ignored) > 0 {
			parts = append(parts, "These Leases have annotations that cannot be used: "+
				text.EnumerateClauses(plan.Ignored, namesInMessage))
		}
		ringstatus.SetCondition(ring, v1alpha1.ConditionLeasesValid, false, v1alpha1.ReasonMalformedLease,
			strings.Join(parts, ". "))
	default:
		ringstatus.SetCondition(ring, v1alpha1.ConditionLeasesValid, true, v1alpha1.ReasonAllValid, "No Lease was refused")
	}
}

func setCordoned(ring *v1alpha1.Ring, members []string) {
	if len(members) == 0 {
		meta.RemoveStatusCondition(&ring.Status.Conditions, v1alpha1.ConditionCordoned)
		return
	}
	ringstatus.SetCondition(ring, v1alpha1.ConditionCordoned, true, v1alpha1.ReasonRequested,
		"These members get no share: "+text.Enumerate(members, namesInMessage))
}

// unheld returns one member's report of objects that have no partition. All members see the same ones.
func unheld(leases []balance.Lease) (sentence string) {
	for _, lease := range leases {
		if !lease.Ended {
			sentence = max(sentence, lease.Unheld)
		}
	}
	return sentence
}

// setUnread reports a failed uncached read of Leases. Such a read is made only when there is no table, or when a
// member's Lease is not in the cache.
func setUnread(ring *v1alpha1.Ring, cause error) {
	reason := v1alpha1.ReasonLeaseVanished
	if len(ring.Status.Members) == 0 {
		reason = v1alpha1.ReasonNoMembers
	}
	ringstatus.SetCondition(ring, v1alpha1.ConditionAssigned, false, reason,
		"No partition can move until the server can read the members' Leases: "+cause.Error())
}

// assignment puts members that do not serve first, since they are often why a handover waits.
func assignment(all v1alpha1.PartitionSet, plan balance.Plan, served service) (reason, message string) {
	reason, message = holders(all, plan, served.inTransit)
	if !served.inTransit.IsEmpty() {
		message += fmt.Sprintf("; %d are being handed over, and are served meanwhile", served.inTransit.Len())
	}
	if unserved := served.describe(plan.Table.Rows); unserved != "" && reason == v1alpha1.ReasonAllAssigned {
		reason, message = v1alpha1.ReasonNotServed, unserved
	} else if unserved != "" {
		message += "; " + unserved
	}
	if len(plan.Waiting) > 0 {
		message += "; " + text.EnumerateClauses(plan.Waiting, namesInMessage)
	}
	lines := slices.Clone(plan.NotServing)
	for _, name := range plan.Unfenced {
		lines = append(
			lines, name+": Its Lease has run out and is not yet fenced, so check that the server can watch and update Leases",
		)
	}
	if len(lines) == 0 {
		return reason, message
	}
	notServing := text.EnumerateClauses(lines, namesInMessage)
	if reason != v1alpha1.ReasonAllAssigned {
		notServing += "; " + message
	}
	return v1alpha1.ReasonMemberNotServing, notServing
}

func holders(all v1alpha1.PartitionSet, plan balance.Plan, inTransit v1alpha1.PartitionSet) (reason, message string) {
	total, unassigned := all.Len(), all.Difference(plan.Table.Granted().Union(inTransit)).Len()
	if unassigned == 0 {
		return v1alpha1.ReasonAllAssigned, fmt.Sprintf("All %d partitions have a holder", total)
	}
	message = fmt.Sprintf("%d of %d partitions have no holder: ", unassigned, total)
	if len(plan.Vanished) > 0 {
		return v1alpha1.ReasonLeaseVanished, message + "waiting out the vanished Lease of " +
			text.EnumerateClauses(plan.Vanished, namesInMessage)
	}
	var releasing []string
	for _, row := range plan.Table.Rows {
		if waiting := row.Releasing.Difference(inTransit); !waiting.IsEmpty() {
			releasing = append(releasing, fmt.Sprintf("%s to let go of %d", row.Name, waiting.Len()))
		}
	}
	if len(releasing) > 0 {
		return v1alpha1.ReasonHandingOver, message + "waiting for " + text.EnumerateClauses(releasing, namesInMessage)
	}
	if len(plan.Waiting) > 0 {
		return v1alpha1.ReasonHandingOver, message + "no member can take them yet"
	}
	if plan.Table.Granted().IsEmpty() && len(plan.Cordoned) > 0 {
		return v1alpha1.ReasonNoMembers, message + "every member that could take them is cordoned"
	}
	if plan.Table.Granted().IsEmpty() {
		return v1alpha1.ReasonNoMembers, message + "no member is running, so objects are stamped but not reconciled"
	}
	if len(plan.EmptyPools) > 0 {
		return v1alpha1.ReasonPoolEmpty, message + "these pools wait for a member: " +
			text.EnumerateClauses(plan.EmptyPools, namesInMessage)
	}
	return v1alpha1.ReasonNoMembers, message + "every member is in a pool, so start one that is not"
}

// handoverTimer measures the periods in which a Ring has members but some partition has no holder.
type handoverTimer struct {
	began syncmap.Map[string, time.Time] // by Ring
}

func (h *handoverTimer) observe(ring string, unassigned, hasMembers bool) {
	histogram, began := metrics.HandoverSeconds.WithLabelValues(ring), h.began.Get(ring)
	if unassigned && hasMembers {
		h.began.Set(ring, cmp.Or(began, time.Now()))
		return
	}
	h.began.Delete(ring)
	if hasMembers && !began.IsZero() {
		histogram.Observe(time.Since(began).Seconds())
	}
}
