package coordinator

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/internal/text"
)

// service says which granted partitions of one Ring are not being worked on.
type service struct {
	// unserved has the members that have any, by name.
	unserved map[string]v1alpha1.PartitionSet
	// inTransit are the partitions that are being handed over, and that their old holders serve meanwhile.
	inTransit v1alpha1.PartitionSet
	// waits time the members' answers, by Lease. It is nil before a leader's first pass.
	waits map[types.UID]table.Wait
	// wake is the plan's, or the earlier time at which an answer becomes overdue.
	wake time.Time
}

// judgeService judges the members of a plan's table. last is the result of the pass before.
func judgeService(last service, ring *v1alpha1.Ring, state balance.State, plan balance.Plan) service {
	s := service{unserved: map[string]v1alpha1.PartitionSet{}, waits: map[types.UID]table.Wait{}, wake: plan.Wake}
	if state.NoAnswers {
		return s
	}
	// A new leader does not wait again, or the condition would be true meanwhile and end its alert.
	assigned := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionAssigned)
	inherited := last.waits == nil && assigned != nil && assigned.Reason == v1alpha1.ReasonNotServed
	rows := make(map[types.UID]table.Row, len(plan.Table.Rows))
	for _, row := range plan.Table.Rows {
		rows[row.LeaseUID] = row
	}
	for _, lease := range state.Leases {
		if !lease.Ended && lease.NotServing == "" {
			s.inTransit = s.inTransit.Union(rows[lease.UID].Releasing.Intersection(lease.StillServes))
		}
		unserved, wait := rows[lease.UID].UnservedBy(ring.UID, lease.Answer, lease.Pending), last.waits[lease.UID]
		if inherited {
			wait = table.OverdueWait(state.Table.RowOf(lease.UID).Partitions)
		}
		wait = wait.Next(unserved.Unanswered, state.Now)
		s.waits[lease.UID], s.wake = wait, wait.Sooner(s.wake, state.Now)
		if partitions := unserved.Reported(wait.Overdue(state.Now)); !partitions.IsEmpty() {
			s.unserved[lease.Name] = partitions
		}
	}
	return s
}

// describe names the members in the table's order. It is empty if all that is granted is served.
func (s service) describe(rows []table.Row) string {
	var clauses []string
	for _, row := range rows {
		if partitions, ok := s.unserved[row.Name]; ok {
			clauses = append(clauses, fmt.Sprintf("%s is not working on %d of its %s",
				row.Name, partitions.Len(), text.Count(row.Partitions.Len(), "partition")))
		}
	}
	if len(clauses) == 0 {
		return ""
	}
	return text.EnumerateClauses(clauses, namesInMessage)
}
