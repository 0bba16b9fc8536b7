package coordinator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/internal/text"
)

// announcer sends the Rings' Events apart from the passes, so that a slow request holds up no handover.
type announcer struct {
	client client.Writer
	queue  chan events.Event
}

// newAnnouncer has room for the fences of all members of a full Ring.
func newAnnouncer(c client.Writer) announcer {
	return announcer{client: c, queue: make(chan events.Event, v1alpha1.MaxMembers)}
}

func (a announcer) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case e := <-a.queue:
			events.ForRing(a.client, e.Regarding.Name, "coordinator", "leader").Send(ctx, e)
		}
	}
}

func (a announcer) announce(ctx context.Context, ring *v1alpha1.Ring, all ...events.Event) {
	for _, e := range all {
		e.Regarding = events.Reference(v1alpha1.GroupVersion.WithKind("Ring"), ring)
		select {
		case a.queue <- e:
		default:
			ctrl.LoggerFrom(ctx).Info("Dropped an Event, because too many are waiting", "reason", e.Reason, "note", e.Note)
		}
	}
}

// fenceEvent says who has died, holding what.
func fenceEvent(member balance.Lease, row table.Row) events.Event {
	note := "Fenced " + member.Name + ": its Lease was not renewed in time"
	if member.Dead {
		note = "Fenced " + member.Name + ": its container has terminated" + describeEnding(member.Death)
	}
	if held := row.Partitions.Union(row.Releasing); !held.IsEmpty() {
		note += ". It held partitions " + text.Clip(held.String(), maxSetInNote)
	}
	if member.Death != nil && len(member.Death.Work) > 0 {
		note += ". It last worked on " + text.Enumerate(activity.Names(member.Death.Work), namesInMessage)
	}
	return events.Event{Warning: true, Reason: v1alpha1.EventMemberFenced, Note: note}
}

const maxSetInNote = 100

func describeEnding(death *activity.Death) string {
	switch {
	case death == nil:
		return ""
	case death.Ending == activity.OutOfMemory:
		return ", out of memory"
	default:
		return fmt.Sprint(", with exit code ", death.ExitCode)
	}
}

// rolloutEvents do not depend on a write of the table. Only one plan reports each rollout.
func rolloutEvents(plan balance.Plan) (all []events.Event) {
	for _, rollout := range plan.Rollouts {
		note := fmt.Sprintf("Members of revision %q have begun to join", rollout.Revision)
		if rollout.Pool != "" {
			note += " pool " + rollout.Pool
		}
		all = append(all, events.Event{Reason: v1alpha1.EventRolloutStarted, Note: note})
	}
	return all
}

// tableEvents say what has led to a table that has been written.
func tableEvents(ring *v1alpha1.Ring, p pass) (all []events.Event) {
	failedOver := func(format string, args ...any) {
		all = append(all, events.Event{Warning: true, Reason: v1alpha1.EventFailedOver, Note: fmt.Sprintf(format, args...)})
	}
	for _, lease := range p.plan.FailedOver {
		failedOver("Took the partitions of %s, which cannot serve: %s", lease.Name, lease.NotServing)
	}
	for _, lease := range p.verdict.ChildCrashes {
		all = append(all, events.Event{Warning: true, Reason: v1alpha1.EventChildCrashed, Note: fmt.Sprintf(
			"The child of %s crashed while it had partitions %s",
			lease.Name, text.ClipLine(lease.ChildCrash.Partitions, maxSetInNote))})
	}
	listedShards := membership.Of(ring).Names
	for _, row := range p.state.Table.Rows {
		if slices.Contains(listedShards, row.Name) && !listed(ring, row.Name) {
			failedOver("Gave the partitions of shard %s to the others, because it is down", row.Name)
		}
	}
	if moves := p.plan.Balance.Moves; moves > 0 {
		all = append(all, events.Event{Reason: v1alpha1.EventRebalanced, Note: fmt.Sprintf("Moved %s to even out the %s",
			text.Count(moves, "partition"), strings.ToLower(string(p.state.Layout.BalanceBy)))})
	}
	return all
}
