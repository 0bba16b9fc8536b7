package balance

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// History is what one plan passes on to the next. It only decides who gets a partition, never whether a grant is
// safe, so a new leader starts from the zero History. Next does not change the one that it is given.
type History struct {
	leases map[types.UID]leaseRecord
	deaths map[podRevision]deaths
	// rollouts are by pool, because a pool may stay on a revision of its own.
	rollouts map[string]rollout
	// target is where the last plan meant the partitions to go.
	target map[string]set
	costs  costs
	// balance is the last plan's. lowRounds counts the rounds in a row that needed fewer members than it says.
	balance   Balance
	lowRounds int
}

type leaseRecord struct {
	// firstSeen is the time of the first plan that had the Lease.
	firstSeen time.Time
	// fenced is whether the last plan asked to fence it. If it has ended since, its member died.
	fenced bool
}

// candidate is a member with a row in the next table.
type candidate struct {
	Lease
	// holds and releasing are as in the current table.
	holds, releasing set
	firstSeen        time.Time
}

// byAge orders members from the earliest to the latest. Created has only whole seconds.
func byAge(a, b *candidate) int {
	return cmp.Or(a.Created.Compare(b.Created), a.firstSeen.Compare(b.firstSeen), a.Acquired.Compare(b.Acquired),
		cmp.Compare(a.Name, b.Name))
}

// remember records a member for the next plan, and returns when it was first seen.
func (p *planner) remember(lease Lease, fenced bool) time.Time {
	record, known := p.History.leases[lease.UID]
	if !known {
		record.firstSeen = p.Now
	}
	record.fenced = fenced
	p.plan.History.leases[lease.UID] = record
	return record.firstSeen
}
