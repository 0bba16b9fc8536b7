package coordinator

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/lease/liveness"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/text"
)

// planListed plans for a Ring that lists its shards, leaving out those that have failed over.
func (r *reconciler) planListed(
	ctx context.Context, ring *v1alpha1.Ring, state balance.State, names []string,
) (balance.Plan, liveness.Verdict, error) {
	spec := ring.Spec.Members.Liveness
	if spec == nil {
		r.failovers.Delete(ring.Name)
		return balance.NextFixed(state, names), liveness.Verdict{}, nil
	}
	shards, err := liveness.Read(ctx, r.client, r.leases.clock, ring)
	if err != nil {
		return balance.Plan{}, liveness.Verdict{}, err
	}
	s := liveness.State{Shards: shards, Layout: state.Layout, Failovers: r.failovers.Get(ring.Name)}
	for _, row := range state.Table.Rows {
		s.InTable = append(s.InTable, row.Name)
	}
	if spec.FailoverAfter != nil {
		s.FailoverAfter = spec.FailoverAfter.Duration
	}
	verdict := liveness.Judge(s)
	r.failovers.Set(ring.Name, verdict.Failovers)
	plan := balance.NextFixed(state, verdict.Serving)
	if plan.Wake.IsZero() || verdict.Wake.Before(plan.Wake) {
		plan.Wake = verdict.Wake
	}
	return plan, verdict, nil
}

// describeDown says which shards are down, and what becomes of their objects.
func describeDown(members v1alpha1.Members, v liveness.Verdict) string {
	var shards []string
	for _, shard := range v.Down {
		fate := describeFate(shard, members.Liveness, v)
		if fault := v.Faults[shard]; fault != "" {
			fate = fault + "; " + fate
		}
		shards = append(shards, fmt.Sprintf("%s (%s)", shard, fate))
	}
	return fmt.Sprintf("These shards are or were down: %s. A shard is up while each of its controllers renews a Lease "+
		"in namespace %s that has the shard's name in the label %s",
		text.EnumerateClauses(shards, namesInMessage), members.Liveness.Namespace, members.Label)
}

func describeFate(shard string, spec *v1alpha1.Liveness, v liveness.Verdict) string {
	switch failover, due := v.Failovers[shard]; {
	case !failover.BackAt.IsZero():
		return fmt.Sprintf("it is back, and gets its share once it has been up for %s", spec.FailoverAfter.Duration)
	case !slices.Contains(v.Serving, shard):
		return "the other shards have its share"
	case due:
		return fmt.Sprintf("its objects move once it has been down for %s", spec.FailoverAfter.Duration)
	default:
		return "its objects wait for it"
	}
}

// setListedLeases sets LeasesValid for a Ring that lists its shards.
func setListedLeases(ring *v1alpha1.Ring, v liveness.Verdict) {
	switch {
	case ring.Spec.Members.Liveness == nil:
		meta.RemoveStatusCondition(&ring.Status.Conditions, v1alpha1.ConditionLeasesValid)
	case len(v.Lapsed) > 0:
		ringstatus.SetCondition(ring, v1alpha1.ConditionLeasesValid, false, v1alpha1.ReasonNotRenewed,
			"These Leases are not being renewed, but their shards keep their objects, because no shard runs more controllers: "+
				text.EnumerateClauses(v.Lapsed, namesInMessage))
	default:
		ringstatus.SetCondition(ring, v1alpha1.ConditionLeasesValid, true, v1alpha1.ReasonAllValid,
			"Each shard that is up renews all its Leases")
	}
}
