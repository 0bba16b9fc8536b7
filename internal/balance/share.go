package balance

import (
	"maps"
	"slices"
)

const (
	// A newcomer that has inherited this share of its fair load takes no more from the others.
	filled = 0.8
	// A partition with less than this share of the average partition's load is light.
	lightShare = 0.02
)

// share returns the target of members that can serve. By load, it keeps to the last target as far as it can: estimates
// change all the time, and only balanceRound, which has limits, may follow them.
func (g *group) share(partitions set, current map[string]set) map[string]set {
	if !g.Layout.ByLoad() || !g.anyReports() {
		return g.weights.share(partitions, current, true)
	}
	var planned, placed set
	for name := range current {
		planned = planned.Union(g.History.target[name])
	}
	target, newcomers := make(map[string]set, len(current)), map[string]bool{}
	for name, holds := range current {
		target[name] = holds.Difference(planned).Union(g.History.target[name]).Intersection(partitions)
		placed = placed.Union(target[name])
		if target[name].IsEmpty() {
			newcomers[name] = true
		}
	}
	if placed == partitions && len(newcomers) == 0 {
		return target
	}
	inherits := len(newcomers) > 0 && g.endsRollout()
	target = g.shareByLoad(partitions, target, func(w Weights, partitions set, current map[string]set) map[string]set {
		if inherits {
			return w.inherit(partitions, current, newcomers)
		}
		return w.fill(partitions, current, newcomers)
	})
	g.leaveNoneEmpty(target)
	return target
}

// leaveNoneEmpty gives each member with nothing a light partition of one that has several. With few partitions, as
// in a pool of pinned keys, neither the light ones nor the others may be uneven enough by themselves to move.
func (g *group) leaveNoneEmpty(target map[string]set) {
	names, light := slices.Sorted(maps.Keys(target)), g.light()
	for _, name := range names {
		if !target[name].IsEmpty() {
			continue
		}
		giver := slices.IndexFunc(names, func(other string) bool {
			return target[other].Len() > 1 && !target[other].Intersection(light).IsEmpty()
		})
		if giver < 0 {
			return
		}
		var given set
		given.Insert(slices.Min(slices.Collect(target[names[giver]].Intersection(light).All())))
		target[name], target[names[giver]] = given, target[names[giver]].Difference(given)
	}
}

// light returns the partitions with next to no load. The heaviest is left out of the average, or one that is huge,
// truly or not, would make all the others light.
func (g *group) light() (light set) {
	if g.loads == nil {
		return light
	}
	limit := lightShare * (g.loads.sum(g.partitions) - g.loads.largest(g.partitions)) / float64(g.partitions.Len())
	for p := range g.partitions.All() {
		if g.loads[p] <= limit {
			light.Insert(p)
		}
	}
	return light
}

// anyReports is true too before the first count of a Named ring, and for a member that has yet to measure anything.
// Otherwise a new leader would undo the balance of load while it waits for them.
func (g *group) anyReports() bool {
	return g.NoAnswers || g.Counted != nil ||
		slices.ContainsFunc(slices.Collect(maps.Values(g.members)), func(c *candidate) bool { return c.Load != nil })
}

// shareByLoad applies a way of sharing to the partitions by their load, and then to the light ones by their number.
// By load these would all go to the emptiest member, and with them most keys that come later.
func (g *group) shareByLoad(
	partitions set, current map[string]set, share func(Weights, set, map[string]set) map[string]set,
) map[string]set {
	if g.loads == nil || !g.Layout.ByLoad() {
		return share(g.weights, partitions, current)
	}
	total := g.loads.sum(g.partitions)
	if total == 0 || g.isIdle(total) {
		return share(g.weights, partitions, current)
	}
	light, costs := g.light().Intersection(partitions), map[int]int64{}
	for p := range partitions.Difference(light).All() {
		costs[p] = int64(g.loads[p] / total * maxCost)
	}
	target := map[string]set{}
	for _, class := range []set{partitions.Difference(light), light} {
		holds := make(map[string]set, len(current))
		for name := range current {
			holds[name] = current[name].Intersection(class)
		}
		for name, gets := range share(Weights{Capacities: g.weights.Capacities, Costs: costs}, class, holds) {
			target[name] = target[name].Union(gets)
		}
	}
	return target
}

// fill hands out the partitions that no member holds, and then moves others to the newcomers. A newcomer that
// the first step fills is removed from newcomers, so that it takes no light partitions from the others either.
func (w Weights) fill(partitions set, current map[string]set, newcomers map[string]bool) map[string]set {
	costs := &amounts{}
	for p := range partitions.All() {
		costs[p] = float64(max(w.Costs[p], 1))
	}
	l := newLevels(costs, w.handOut(partitions, current), w.Capacities)
	maps.DeleteFunc(newcomers, func(name string, _ bool) bool { return l.mean > 0 && l.level(name) >= filled*l.mean })
	for moved := len(newcomers) > 0; moved; {
		moved = l.step(0, func(from, to string) bool { return !newcomers[from] && newcomers[to] })
	}
	return l.shares
}

// handOut gives out the partitions that no member holds, and moves no others.
func (w Weights) handOut(partitions set, current map[string]set) map[string]set {
	return w.share(partitions, current, false)
}
