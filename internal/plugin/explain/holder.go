package explain

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

func (e *explainer) checkServerStep() string {
	return "If this lasts, check that the Signet server is running, and read the conditions in kubectl signet status " +
		e.Name
}

// checkStamps reports the goal's warnings, and any difference between the object's stamps and the goal.
func (e *explainer) checkStamps(goal stamp.Goal) {
	for _, warning := range goal.Warnings {
		e.problemf("Change the object, or the Ring; kubectl signet plan tries an edit.", "%s", warning)
	}
	if goal.InScope && goal.Claim != nil && goal.Owner == nil && goal.Claim.Illegal == "" && goal.Claim.Withheld == "" {
		next := "Create the owner, or change what names it."
		if goal.Claim.UID != "" {
			next = "None: the garbage collector deletes the object, unless it has another owner."
		}
		e.problemf(next, "Its owner, %s, does not exist.", goal.Claim)
	}
	if goal.InScope && lifecycle.IsPaused(e.obj) {
		e.problemf("Remove the label to go on.", "It has the label %s, so controllers that honour it do no work on it.",
			v1alpha1.LabelPaused)
	}

	current, placed := e.rules.PlaceOf(e.obj.Labels)
	if goal.Placed && (!placed || current.Partition != goal.Place.Partition) {
		e.TargetPartition = &goal.Place.Partition
	}
	step := e.rules.Next(e.obj, goal)
	busy, _ := e.obj.Busy()
	e.waitsToMove = e.rules.MayWait(e.obj, goal, step) && (busy || e.rules.MovesInOrder(e.obj, goal))
	waitStep := fmt.Sprintf("Wait, for at most %s. kubectl signet status %s says what for.", e.rules.MoveTimeout(), e.Name)
	switch {
	case e.waitsToMove && busy:
		e.problemf(waitStep, "It belongs on shard %s, and stays where it is while its busyExpression holds.",
			goal.Place.Shard)
	case e.waitsToMove:
		e.problemf(
			waitStep, "It belongs on shard %s, and moves once the resources in its moveAfter have moved and are ready.",
			goal.Place.Shard,
		)
	case e.obj.Carries(step.Meta) && step.Draining && e.rules.IsQuarantined(e.obj.Labels):
		e.problemf(cluster.StuckReconcileStep, "Its holder has yet to let go.")
	case e.obj.Carries(step.Meta) && step.Draining:
		e.problemf("If this lasts, look at the holder's log: it may be stuck in a reconcile, or not answer drains.",
			"It is moving, and waits for its holder to let go.")
	case e.obj.Carries(step.Meta):
	case !goal.InScope:
		e.problemf(e.checkServerStep(), "It still carries stamps that it should lose.")
	case !placed:
		e.problemf(e.checkServerStep(), "It is waiting for its stamp, and no member reconciles it until then.")
	default:
		e.problemf(e.checkServerStep(), "Its stamps are out of date, and wait for the backfill.")
	}
}

func (e *explainer) findHolder(ctx context.Context) error {
	place, placed := e.rules.PlaceOf(e.obj.Labels)
	var pool placement.Pool
	if placed {
		pools := placement.Of(e.rules.Ring).Pools
		if at := slices.IndexFunc(pools, func(pool placement.Pool) bool {
			return pool.Partitions.Has(place.Partition)
		}); at >= 0 {
			pool = pools[at]
		}
		e.Partition, e.Pool = &place.Partition, pool.Name
	}
	if !placed && place.Shard == "" {
		return nil
	}
	members, err := e.cluster.Members(ctx, e.rules.Ring)
	if err := e.tolerateForbidden(err, "whether its holder is alive"); err != nil {
		return err
	}
	holder := slices.IndexFunc(members, func(m cluster.Member) bool { return e.rules.Members.Holds(m.Serving(), place) })
	releasing := slices.IndexFunc(members, func(m cluster.Member) bool { return m.Releasing.Has(place.Partition) })
	switch {
	case holder >= 0:
		e.Holder = &Holder{members[holder].Name, members[holder].State}
		e.judgeHolder(members[holder], place.Partition)
	case e.waitsToMove && place.Shard != "": // A shard that has left the table keeps it meanwhile.
		e.Holder, e.Held = &Holder{place.Shard, cluster.Unknown}, true
	case e.rules.Ring.Status.Epoch == 0:
		e.problemf(e.checkServerStep(), "The Ring has no partition table yet.")
	case len(members) == 0:
		e.problemf(e.noMembersStep(), "The Ring has no members.")
	case pool.Waits && !slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Pool == pool.Name }):
		e.problemf(cluster.EmptyPoolStep(e.rules.Ring), "Partition %d waits for a member of pool %s.",
			place.Partition, pool.Name)
	case e.rules.ShardLabel != "":
		e.problemf(e.checkServerStep(), "Its label %s names no shard of the Ring.", e.rules.ShardLabel)
	case releasing >= 0:
		e.problemf("If this lasts, look at that member's log for a slow reconcile, or restart it.",
			"Partition %d is being handed over, and waits for %s to let go.", place.Partition, members[releasing].Name)
	case e.rules.Ring.Status.QuarantinedPartitions().Has(place.Partition):
		e.problemf(cluster.PartitionStep(e.Name, strconv.Itoa(place.Partition)),
			"Partition %d is in quarantine, because one of its objects crashes its holders.", place.Partition)
	case ringstatus.Reason(e.rules.Ring, v1alpha1.ConditionAssigned) == v1alpha1.ReasonWithheld:
		e.problemf("Wait: the search ends within minutes.",
			"Partition %d is withheld, while the server looks for one that crashes its holders.", place.Partition)
	default:
		e.problemf(e.checkServerStep(), "No member holds partition %d.", place.Partition)
	}
	return nil
}

// checkQuarantine reports an object that nobody works on, although its partition may have a holder.
func (e *explainer) checkQuarantine() {
	suspects, name := e.rules.Ring.Status.Suspects, e.obj.ID().ObjectName()
	at := slices.IndexFunc(suspects, func(s v1alpha1.Suspect) bool {
		return s.Is(name) && s.State == v1alpha1.Quarantined
	})
	isHeld, hasLabel := at >= 0 && suspects[at].IsHeld(), e.rules.IsQuarantined(e.obj.Labels)
	switch {
	case isHeld:
		e.problemf(cluster.QuarantineStep, "It is in quarantine (%s), and gets another try after an edit, or else at %s.",
			suspects[at].Reason, suspects[at].RetryAt().UTC().Format(time.RFC3339))
	case at >= 0:
		e.problemf("Mend it. Its holder's log says what does not fit.", "Its holder cannot decode it.")
	}
	if hasLabel && !isHeld {
		e.problemf("kubectl signet release ends that.", "It has been put in quarantine by hand.")
	}
	e.Held = e.Held && at < 0 && !hasLabel
}

// judgeHolder counts an object as held by a shard that is down only if its own controller is known to run there.
func (e *explainer) judgeHolder(holder cluster.Member, partition int) {
	controller := e.obj.Resource.Controller
	e.Held = !holder.State.Dead() || (controller != "" && slices.Contains(holder.Runs, controller))
	switch {
	case holder.State == cluster.Down:
		e.problemf(cluster.ShardDownStep, "Its shard, %s, is down: %s.", holder.Name, holder.Fault)
	case holder.State.Dead():
		e.problemf(e.deadHolderStep(), "Its holder, %s, no longer renews its Lease.", holder.Name)
	case holder.Unserved.Has(partition):
		e.Held = false
		e.problemf(cluster.UnservedStep, "Its holder, %s, is granted partition %d but is not working on it.",
			holder.Name, partition)
	case slices.ContainsFunc(holder.BlockedBy, func(w activity.Work) bool {
		return w.ObjectName == e.obj.ID().ObjectName()
	}):
		e.problemf(cluster.BlockedStep, "Its reconcile keeps the other work of its holder, %s, waiting.", holder.Name)
	case holder.Problem != "":
		e.problemf("kubectl signet check "+e.Name+" says what to do.", "Its holder, %s, reports a problem: %s",
			holder.Name, holder.Problem)
	case holder.Fault != "":
		e.problemf(cluster.LapsedLeaseStep, "A part of its shard may be down: %s.", holder.Fault)
	}
}

func (e *explainer) deadHolderStep() string {
	if e.rules.Ring.Spec.Members.Liveness != nil {
		return cluster.ShardDownStep
	}
	return "Check that member's Pod. If no other member takes over within the Lease's duration, check that the Signet " +
		"server is running."
}

func (e *explainer) noMembersStep() string {
	members := e.rules.Ring.Spec.Members
	if members.Namespace == "" {
		return "Start the Signet server."
	}
	return "Start the controller, which must keep its Lease in namespace " + members.Namespace +
		". If it is running, read its log and the Ring's LeasesValid condition."
}
