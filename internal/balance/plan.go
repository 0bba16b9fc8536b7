package balance

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
)

// State is everything that the next step depends on. Any of it may be out of date.
type State struct {
	// These fields are those of table.State, which says what each must satisfy. Closing takes every partition away.
	Now                time.Time
	RingUID            types.UID
	Partitions         int
	Table              table.Table
	FirstEpoch         int64
	Closing, NoAnswers bool
	Leases             []Lease
	MissingSince       map[types.UID]time.Time

	// Layout adds the pinned partitions to Partitions, and says who gets which.
	Layout placement.Layout
	// Counted, if set, is the load of every partition as of CountedAt, for members that report none themselves.
	Counted   *load.Report
	CountedAt time.Time
	// Withheld are the partitions that nobody gets. Each still counts in a share, so that no other moves for it.
	Withheld v1alpha1.PartitionSet
	// History is that of the last Plan.
	History History
}

// Plan is the next step.
type Plan struct {
	// Table has a new epoch if it differs from the State's.
	Table table.Table
	// Fence has the Leases that were not renewed within their duration, or whose member is dead. Delete has those
	// that ended long ago.
	Fence, Delete []Lease
	// Vanished names members whose Lease is gone but may not have expired. Refused explains each rejected Lease.
	Vanished, Refused []string
	// NotServing has a line for each member that reports a problem. Unfenced names the Leases in Fence that expired
	// so long ago that earlier attempts to fence them must have failed.
	NotServing, Unfenced []string
	// Waiting has a line for each member that gets no partition for now, because of its Pod or its revision.
	Waiting []string
	// Ignored explains each annotation of a member that counts for nothing. EmptyPools names those that wait for a member.
	Ignored, EmptyPools []string
	// Cordoned names the members that get no share for that reason.
	Cordoned []string
	// FailedOver has the members whose partitions this plan takes because they cannot serve.
	FailedOver []Lease
	// Rollouts are those that begin with this plan.
	Rollouts []Rollout
	Balance  Balance
	History  History
	// Wake is when to plan again even if nothing changes. It is zero if there is no need to.
	Wake time.Time
}

// Next returns the next safe step towards the target.
func Next(s State) Plan {
	p := newPlanner(s, table.Begin(s.forTable()))
	leases := make(map[string]Lease, len(s.Leases))
	for _, lease := range s.Leases {
		leases[lease.Name] = lease
	}
	for _, m := range p.step.Members {
		if m.Standing == table.Vanished {
			p.considerVanished(m)
		} else {
			p.consider(m, leases[m.Name])
		}
	}
	for _, name := range p.step.Delete {
		p.plan.Delete = append(p.plan.Delete, leases[name])
	}
	p.holdBackByPod()
	return p.finish()
}

// NextFixed returns the next step for a fixed list of members, which keep no Leases.
func NextFixed(s State, names []string) Plan {
	s.NoAnswers = true
	p := newPlanner(s, table.BeginFixed(s.forTable(), names))
	for _, m := range p.step.Members {
		p.makeEligible(m.Name, &candidate{Lease: Lease{Name: m.Name}, holds: m.Partitions})
	}
	return p.finish()
}

// All returns the partitions that need a holder.
func (s State) All() v1alpha1.PartitionSet {
	return v1alpha1.FirstPartitions(s.Partitions).Union(s.Layout.Pinned)
}

func (s State) forTable() table.State {
	leases := make([]table.Lease, len(s.Leases))
	for i, lease := range s.Leases {
		leases[i] = lease.forTable()
	}
	return table.State{
		Now: s.Now, RingUID: s.RingUID, Partitions: s.Partitions, Pinned: s.Layout.Pinned, Table: s.Table,
		FirstEpoch: s.FirstEpoch, Closing: s.Closing, NoAnswers: s.NoAnswers, Leases: leases, MissingSince: s.MissingSince,
	}
}

type planner struct {
	State
	step *table.Step
	plan Plan
	// eligible are the members that may have a share.
	eligible map[string]*candidate
	// byPod has the members that name a Pod, eligible or not.
	byPod      map[string][]*candidate
	departures []departure
	// roundDue is whether this plan may move partitions for the balance of load.
	roundDue bool
}

func newPlanner(s State, step *table.Step) *planner {
	p := &planner{State: s, step: step, eligible: map[string]*candidate{}, byPod: map[string][]*candidate{}}
	p.plan.History = History{
		leases: make(map[types.UID]leaseRecord, len(s.Leases)), deaths: s.History.recentDeaths(s.Now),
		rollouts: map[string]rollout{}, target: map[string]set{},
	}
	return p
}

func (p *planner) finish() Plan {
	p.measure()
	for _, g := range p.groups() {
		target := g.target()
		g.assess(target)
		maps.Copy(p.plan.History.target, target)
	}
	p.noteMoves()
	p.plan.History.balance = p.plan.Balance
	slices.Sort(p.plan.Waiting)
	slices.Sort(p.plan.Cordoned)
	slices.Sort(p.plan.Ignored)
	granted := make(map[string]set, len(p.plan.History.target))
	for name, share := range p.plan.History.target {
		granted[name] = share.Difference(p.Withheld)
	}
	p.plan.Table = p.step.Towards(granted)
	p.plan.Refused, p.plan.Unfenced, p.plan.Wake = p.step.Refused, p.step.Unfenced, p.step.Wake
	return p.plan
}

// due reports whether a time has come. If it has not, it makes sure that the plan's Wake is no later.
func (p *planner) due(at time.Time) bool { return p.step.Due(at) }

// consider notes what a member's Lease says, and whether the member may have a share.
func (p *planner) consider(m table.Member, lease Lease) {
	died := lease.Ended && p.History.leases[lease.UID].fenced
	if died {
		p.countDeath(lease)
	}
	if (lease.Ended || lease.Leaving) && !m.Partitions.IsEmpty() {
		p.departures = append(p.departures, departure{pool: lease.Pool, revision: lease.Revision, died: died})
	}
	if m.Standing == table.Ended {
		return
	}
	fence := m.Standing == table.Expired
	if fence {
		p.plan.Fence = append(p.plan.Fence, lease)
	}
	c := &candidate{Lease: lease, holds: m.Partitions, releasing: m.Releasing}
	c.firstSeen = p.remember(lease, fence)
	if lease.Pod != "" {
		p.byPod[lease.Pod] = append(p.byPod[lease.Pod], c)
	}
	for _, why := range lease.Ignored {
		p.plan.Ignored = append(p.plan.Ignored, lease.Name+": "+why)
	}
	if lease.NotServing != "" {
		p.plan.NotServing = append(p.plan.NotServing, lease.Name+": "+lease.NotServing)
	}
	if lease.Problem == "" && !lease.Leaving {
		p.makeEligible(m.Name, c)
	}
}

// considerVanished lets a member that does not answer keep its share, because it would work on regardless.
func (p *planner) considerVanished(m table.Member) {
	p.plan.Vanished = append(p.plan.Vanished, m.Name)
	if p.NoAnswers {
		p.makeEligible(m.Name, &candidate{holds: m.Partitions})
	}
}

func (p *planner) makeEligible(name string, c *candidate) {
	switch {
	case p.Closing:
	case p.Layout.IsCordoned(name, c.Pod):
		p.plan.Cordoned = append(p.plan.Cordoned, name)
	default:
		p.eligible[name] = c
	}
}
