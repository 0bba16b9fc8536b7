package balance

import (
	"maps"
	"slices"
	"time"
)

// rolloutPatience is how long after its last step a rollout counts as stuck.
const rolloutPatience = time.Minute

// rollout is what is known of a Ring whose members differ in revision. Having none counts as a revision.
type rollout struct {
	// revisions are those of the members, the last to appear first.
	revisions []string
	// outgoing is the revision of the last member that left in good order, if one has. Revisions have no order of
	// their own, so this is what tells a rollback from a rollout.
	outgoing *string
	// lastStep is when a revision appeared, or a member of any but the incoming one last gave up its share.
	lastStep time.Time
}

// Rollout is a revision that has appeared beside others, in a pool or outside all of them.
type Rollout struct{ Pool, Revision string }

// departure is a member that gives up its share in this plan.
type departure struct {
	pool, revision string
	died           bool
}

// incoming returns the revision that is replacing the others. There must be at least two.
func (r rollout) incoming() string {
	if r.outgoing != nil && *r.outgoing == r.revisions[0] {
		return r.revisions[1]
	}
	return r.revisions[0]
}

// followRollout brings the rollout up to date, and reports whether it is under way.
func (g *group) followRollout() bool {
	earliest, unversionedHold := map[string]*candidate{}, false
	for _, c := range g.members {
		if other := earliest[c.Revision]; other == nil || byAge(c, other) < 0 {
			earliest[c.Revision] = c
		}
		unversionedHold = unversionedHold || (c.Revision == "" && !c.holds.IsEmpty())
	}
	last, next := g.History.rollouts[g.pool], rollout{}
	defer func() { g.plan.History.rollouts[g.pool] = next }()
	next.revisions = slices.SortedFunc(maps.Keys(earliest), func(a, b string) int {
		return byAge(earliest[b], earliest[a])
	})
	// Members without a revision never wait for a rollout, so none can lead to them.
	if len(earliest) < 2 || (earliest[""] != nil && !unversionedHold) {
		return false
	}
	next.outgoing, next.lastStep = last.outgoing, last.lastStep
	if slices.ContainsFunc(next.revisions, func(revision string) bool {
		return !slices.Contains(last.revisions, revision)
	}) {
		next.outgoing, next.lastStep = nil, g.Now
		// To a new leader every revision is new.
		if len(last.revisions) > 0 {
			g.plan.Rollouts = append(g.plan.Rollouts, Rollout{Pool: g.pool, Revision: next.incoming()})
		}
	}
	for _, d := range g.departures {
		if d.pool != g.pool {
			continue
		}
		if !d.died {
			next.outgoing = &d.revision
		}
		if d.revision != next.incoming() {
			next.lastStep = g.Now
		}
	}
	return !g.due(next.lastStep.Add(rolloutPatience))
}

// endsRollout reports whether the last member of a revision departs in this plan.
func (g *group) endsRollout() bool {
	return slices.ContainsFunc(g.departures, func(d departure) bool {
		return d.pool == g.pool && !slices.Contains(g.plan.History.rollouts[g.pool].revisions, d.revision)
	})
}

// shareInRollout leaves each member what it holds, and gives what departed members left to the incoming revision.
// Only the members of one revision still balance, among themselves: see balancingRevision.
func (g *group) shareInRollout(partitions set, current map[string]set) map[string]set {
	var held, rebalanced set
	heirs := map[string]bool{}
	for name, holds := range current {
		c := g.members[name]
		held = held.Union(holds)
		rebalanced = rebalanced.Union(c.releasing)
		heirs[name] = c.Revision == g.plan.History.rollouts[g.pool].incoming()
	}
	if held.IsEmpty() && !rebalanced.IsEmpty() {
		return g.share(partitions, current) // The table was lost, so there is nothing to keep in place.
	}
	// What a member that stays is releasing was taken for the sake of balance, and is no inheritance.
	rebalanced = rebalanced.Intersection(partitions).Difference(held)
	inherit := func(w Weights, partitions set, current map[string]set) map[string]set {
		return w.inherit(partitions, current, heirs)
	}
	target := g.shareByLoad(partitions.Difference(rebalanced), current, inherit)

	revision, peers := g.balancingRevision(target), map[string]set{}
	for name, share := range target {
		if c := g.members[name]; c.Revision == revision {
			peers[name], rebalanced = share, rebalanced.Union(share)
		} else if share.IsEmpty() {
			g.plan.Waiting = append(g.plan.Waiting, name+" waits for a member of another revision to leave")
		}
	}
	if len(peers) == 0 {
		return g.shareByLoad(partitions, target, inherit)
	}
	maps.Copy(target, g.share(rebalanced, peers))
	return target
}

// balancingRevision returns the revision that has every partition, if one does: a newcomer of that revision is a
// scale-up, with nothing to inherit. Otherwise it returns the empty revision, whose members never wait.
func (g *group) balancingRevision(target map[string]set) string {
	var revisions []string
	for name, share := range target {
		if !share.IsEmpty() {
			revisions = append(revisions, g.members[name].Revision)
		}
	}
	revisions = slices.Compact(revisions)
	if len(revisions) == 1 {
		return revisions[0]
	}
	return ""
}
