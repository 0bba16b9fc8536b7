package assign

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

// fencePatience is how long fencing an expired Lease may keep failing before that is reported.
const fencePatience = 5 * time.Second

// State is everything that the next step depends on. Any of it may be out of date: a Plan is safe as
// long as the table is written, and each Lease fenced, only if it is still the version that was read.
type State struct {
	Now        time.Time
	RingUID    types.UID
	Partitions int
	Table      Table
	// Layout adds the pinned partitions to Partitions, and says who gets which.
	Layout placement.Layout
	// Counted, if set, is the load of every partition as of CountedAt, for members that report none themselves.
	Counted   *load.Report
	CountedAt time.Time
	// FirstEpoch is the epoch of a new table. It must be above any that this Ring has had.
	FirstEpoch int64
	// Closing takes every partition away, because the Ring is being deleted.
	Closing bool
	// NoAnswers is set for members that do not answer tables, so that their partitions move at once.
	NoAnswers bool
	// Leases must come from a consistent read if there is no table.
	Leases []Lease
	// MissingSince says when each row's Lease that is not among Leases was found to be gone.
	MissingSince map[types.UID]time.Time
	// History is that of the last Plan.
	History History
}

// Plan is the next step.
type Plan struct {
	// Table has a new epoch if it differs from the State's.
	Table Table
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
	Balance             Balance
	History             History
	// Wake is when to plan again even if nothing changes. It is zero if there is no need to.
	Wake time.Time
}

// Next returns the next safe step towards the target.
func Next(s State) Plan {
	p := newPlanner(s)
	if s.Table.Epoch == 0 {
		p.Table.Rows = nil
	}
	p.rows = make([]Row, 0, max(len(p.Table.Rows), len(s.Leases)))
	unlisted := make(map[string]*Lease, len(s.Leases))
	for i := range s.Leases {
		unlisted[s.Leases[i].Name] = &s.Leases[i]
	}
	for _, row := range p.Table.Rows {
		if lease := unlisted[row.Name]; lease != nil && lease.BelongsTo(row) {
			p.keep(row, *lease)
		} else {
			p.waitOut(row)
		}
		delete(unlisted, row.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(unlisted)) {
		p.admit(*unlisted[name])
	}
	p.holdBackByPod()
	return p.finish()
}

// NextFixed returns the next step for a fixed list of members, which keep no Leases.
func NextFixed(s State, names []string) Plan {
	s.NoAnswers = true
	p, holds := newPlanner(s), map[string]set{}
	for _, row := range s.Table.Rows {
		holds[row.Name] = row.Partitions
	}
	for _, name := range names {
		p.add(Row{Name: name, Partitions: holds[name]}, &candidate{Lease: Lease{Name: name}, holds: holds[name]}, true)
	}
	return p.finish()
}

// All returns the partitions that need a holder.
func (s State) All() v1alpha1.PartitionSet {
	return v1alpha1.FirstPartitions(s.Partitions).Union(s.Layout.Pinned)
}

func (s State) nextEpoch() int64 {
	if s.Table.Epoch == 0 {
		return s.FirstEpoch
	}
	return s.Table.Epoch + 1
}

// tableOf returns the current table if it has those rows, and otherwise one with the next epoch.
func (s State) tableOf(rows []Row) Table {
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.Name, b.Name) })
	if s.Table.Epoch > 0 && slices.Equal(s.Table.Rows, rows) {
		return s.Table
	}
	return Table{Epoch: s.nextEpoch(), Rows: rows}
}

type planner struct {
	State
	plan Plan
	rows []Row
	// eligible are the members that may have a share.
	eligible map[string]*candidate
	// byPod has the members that name a Pod, eligible or not.
	byPod      map[string][]*candidate
	departures []departure
	// roundDue is whether this plan may move partitions for the balance of load.
	roundDue bool
}

func newPlanner(s State) *planner {
	p := &planner{State: s, eligible: map[string]*candidate{}, byPod: map[string][]*candidate{}}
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
	p.move(p.plan.History.target)
	slices.Sort(p.plan.Waiting)
	slices.Sort(p.plan.Ignored)
	p.plan.Table = p.tableOf(p.rows)
	return p.plan
}

// due reports whether a time has come. If it has not, it makes sure that the plan's Wake is no later.
func (p *planner) due(at time.Time) bool {
	if !p.Now.Before(at) {
		return true
	}
	if p.plan.Wake.IsZero() || at.Before(p.plan.Wake) {
		p.plan.Wake = at
	}
	return false
}

// keep carries a member over unless its Lease has ended.
func (p *planner) keep(row Row, lease Lease) {
	died := lease.Ended && p.History.leases[lease.UID].fenced
	if died {
		p.countDeath(lease)
	}
	if (lease.Ended || lease.Leaving) && !row.Partitions.IsEmpty() {
		p.departures = append(p.departures, departure{pool: lease.Pool, revision: lease.Revision, died: died})
	}
	if lease.Ended {
		return
	}
	// The member may still rely on the longest duration that its Lease has had.
	row.LeaseUID, row.LeaseDuration = lease.UID, max(row.LeaseDuration, lease.Duration)
	if lease.Problem != "" {
		p.refuse(lease, lease.Problem)
		if p.NoAnswers {
			return
		}
	}
	fence := lease.Dead || p.due(lease.UnchangedSince.Add(row.LeaseDuration))
	if fence {
		p.plan.Fence = append(p.plan.Fence, lease)
		if p.due(lease.UnchangedSince.Add(row.LeaseDuration + fencePatience)) {
			p.plan.Unfenced = append(p.plan.Unfenced, lease.Name)
		}
	}
	c := &candidate{Lease: lease, holds: row.Partitions, releasing: row.Releasing, firstSeen: p.remember(lease, fence)}
	if lease.Pod != "" {
		p.byPod[lease.Pod] = append(p.byPod[lease.Pod], c)
	}
	for _, why := range lease.Ignored {
		p.plan.Ignored = append(p.plan.Ignored, lease.Name+": "+why)
	}
	if lease.NotServing != "" {
		p.plan.NotServing = append(p.plan.NotServing, lease.Name+": "+lease.NotServing)
	}
	// An answer counts only if it is as new as the last table that took a partition from the member.
	if answer := lease.Answer; answer.RingUID == p.RingUID && row.ReleasingEpoch <= answer.Epoch && answer.Epoch <= p.Table.Epoch {
		row.Releasing = row.MayBeReleasing(p.Partitions).Intersection(answer.Held)
	}
	p.add(row, c, lease.Problem == "" && !lease.Leaving)
}

// waitOut keeps the row of a member whose Lease is gone until its last renewal must have expired.
func (p *planner) waitOut(row Row) {
	since, known := p.MissingSince[row.LeaseUID]
	if known && p.due(since.Add(row.LeaseDuration)) {
		return
	}
	p.plan.Vanished = append(p.plan.Vanished, row.Name)
	p.add(row, &candidate{holds: row.Partitions}, p.NoAnswers)
}

func (p *planner) admit(lease Lease) {
	switch {
	case lease.Ended:
		if p.Closing || p.due(lease.UnchangedSince.Add(lease.Retention)) {
			p.plan.Delete = append(p.plan.Delete, lease)
		}
	case lease.Problem != "":
		p.refuse(lease, lease.Problem)
	case len(p.rows) >= v1alpha1.MaxMembers:
		p.refuse(lease, fmt.Sprintf("the Ring has its limit of %d members", v1alpha1.MaxMembers))
	default:
		row := Row{Name: lease.Name}
		if p.Table.Epoch == 0 {
			// A lost table may have granted the member any partition, so it has to release them all.
			row.Releasing, row.ReleasingEpoch = p.All(), p.nextEpoch()
		}
		p.keep(row, lease)
	}
}

func (p *planner) refuse(lease Lease, why string) {
	p.plan.Refused = append(p.plan.Refused, lease.Name+": "+why)
}

func (p *planner) add(row Row, c *candidate, eligible bool) {
	p.rows = append(p.rows, row)
	if eligible && !p.Closing {
		p.eligible[row.Name] = c
	}
}

// move revokes the partitions outside each member's target, and grants those that no member is still releasing.
func (p *planner) move(target map[string]set) {
	var occupied, inDoubt set
	for i := range p.rows {
		row := &p.rows[i]
		if taken := row.Partitions.Difference(target[row.Name]); !taken.IsEmpty() {
			row.Releasing, row.ReleasingEpoch = row.Releasing.Union(taken), p.nextEpoch()
		}
		if row.Releasing.IsEmpty() || p.NoAnswers {
			row.Releasing, row.ReleasingEpoch = set{}, 0
		}
		occupied, inDoubt = occupied.Union(row.Releasing), inDoubt.Union(row.MayBeReleasing(p.Partitions))
	}
	for i := range p.rows {
		p.rows[i].Partitions = target[p.rows[i].Name].Difference(occupied).Difference(inDoubt.Difference(p.rows[i].Partitions))
	}
}
