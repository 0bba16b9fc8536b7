package explain

import (
	"context"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

func (in *inquiry) checkServer() string {
	return "If this lasts, check that the Signet server is running, and read the conditions in kubectl signet status " + in.Name
}

// checkStamps compares what the object carries with what it should.
func (in *inquiry) checkStamps(goal stamp.Goal) {
	for _, warning := range goal.Warnings {
		in.problemf("Change the object, or the Ring; kubectl signet plan tries an edit.", "%s", warning)
	}
	if goal.InScope && goal.Claim != nil && goal.Owner == nil && goal.Claim.Illegal == "" && goal.Claim.Withheld == "" {
		next := "Create the owner, or change what names it."
		if goal.Claim.UID != "" {
			next = "None: the garbage collector deletes the object, unless it has another owner."
		}
		in.problemf(next, "Its owner, %s, does not exist.", goal.Claim)
	}
	if goal.InScope && lifecycle.IsPaused(in.obj) {
		in.problemf("Remove the label to go on.", "It has the label %s, so controllers that honour it do no work on it.", v1alpha1.LabelPaused)
	}

	current, placed := in.rules.PlaceOf(in.obj.Labels)
	if goal.Placed && (!placed || current.Partition != goal.Place.Partition) {
		in.TargetPartition = &goal.Place.Partition
	}
	switch step := in.rules.Next(in.obj, goal); {
	case in.obj.Carries(step.Meta) && step.Draining:
		in.problemf("If this lasts, look at the holder's log: it may be stuck in a reconcile, or not answer drains.", "It is moving, and waits for its holder to let go.")
	case in.obj.Carries(step.Meta):
	case !goal.InScope:
		in.problemf(in.checkServer(), "It still carries stamps that it should lose.")
	case !placed:
		in.problemf(in.checkServer(), "It is waiting for its stamp, and no member sees it until then.")
	default:
		in.problemf(in.checkServer(), "Its stamps are out of date, and wait for the backfill.")
	}
}

func (in *inquiry) findHolder(ctx context.Context) error {
	place, placed := in.rules.PlaceOf(in.obj.Labels)
	if placed {
		in.Partition = &place.Partition
	}
	if !placed && place.Shard == "" {
		return nil
	}
	members, err := in.cluster.Members(ctx, in.rules.Ring)
	if err := in.tolerate(err, "whether its holder is alive"); err != nil {
		return err
	}
	holder := slices.IndexFunc(members, func(m cluster.Member) bool { return in.rules.Members.Holds(m.Row, place) })
	releasing := slices.IndexFunc(members, func(m cluster.Member) bool { return m.Releasing.Has(place.Partition) })
	switch {
	case holder >= 0:
		in.Holder = &Holder{members[holder].Name, members[holder].State}
		if in.Held = !in.Holder.State.Dead(); !in.Held {
			in.problemf("Check that member's Pod. If no other member takes over within the Lease's duration, check that the Signet server is running.",
				"Its holder, %s, no longer renews its Lease.", in.Holder.Name)
		}
	case in.rules.Ring.Status.Epoch == 0:
		in.problemf(in.checkServer(), "The Ring has no partition table yet.")
	case len(members) == 0:
		in.problemf(in.howToGetMembers(), "The Ring has no members.")
	case in.rules.ShardLabel != "":
		in.problemf(in.checkServer(), "Its label %s names no shard of the Ring.", in.rules.ShardLabel)
	case releasing >= 0:
		in.problemf("If this lasts, look at that member's log for a slow reconcile, or restart it.",
			"Partition %d is being handed over, and waits for %s to let go.", place.Partition, members[releasing].Name)
	default:
		in.problemf(in.checkServer(), "No member holds partition %d.", place.Partition)
	}
	return nil
}

func (in *inquiry) howToGetMembers() string {
	members := in.rules.Ring.Spec.Members
	if members.Namespace == "" {
		return "Start the Signet server."
	}
	return "Start the controller, which must keep its Lease in namespace " + members.Namespace +
		". If it is running, read its log and the Ring's LeasesValid condition."
}
