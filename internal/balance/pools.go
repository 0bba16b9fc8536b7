package balance

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// group is a pool's members and partitions, or those of no pool. Each group is shared out on its own.
type group struct {
	*planner
	pool       string
	partitions set
	members    map[string]*candidate
	// weights have no costs. loads is nil unless some have been measured.
	weights Weights
	loads   *amounts
}

// groups divides the eligible members and the partitions by pool.
func (p *planner) groups() []*group {
	common := &group{planner: p, partitions: p.All(), members: map[string]*candidate{}}
	byPool := map[string]*group{"": common}
	for _, pool := range p.Layout.Pools {
		byPool[pool.Name] = &group{planner: p, pool: pool.Name, partitions: pool.Partitions, members: map[string]*candidate{}}
		common.partitions = common.partitions.Difference(pool.Partitions)
	}
	strays := map[string]*candidate{}
	for name, c := range p.eligible {
		if g := byPool[cmp.Or(p.Layout.ShardPools[name], c.Pool)]; g != nil {
			g.members[name] = c
		} else {
			strays[name] = c
			p.plan.Ignored = append(p.plan.Ignored, fmt.Sprintf("%s: the Ring has no pool %q", name, c.Pool))
		}
	}
	// A canary with a mistyped pool must not get a full share, but is better than no member at all.
	if len(common.members) == 0 {
		common.members = strays
	}

	groups := []*group{common}
	for _, pool := range p.Layout.Pools {
		switch g := byPool[pool.Name]; {
		case !pool.Waits && !g.canServe() && (len(g.members) == 0 || common.canServe()):
			// Members with a problem come along, so that they lose their partitions as any other would.
			common.partitions = common.partitions.Union(pool.Partitions)
			maps.Copy(common.members, g.members)
		case len(g.members) == 0:
			p.plan.EmptyPools = append(p.plan.EmptyPools, pool.Name)
		default:
			groups = append(groups, g)
		}
	}
	for _, g := range groups {
		g.weights.Capacities = make(map[string]int64, len(g.members))
		for name, c := range g.members {
			g.weights.Capacities[name] = cmp.Or(int64(p.Layout.ShardWeights[name]), int64(c.Weight), 1)
		}
		g.estimateLoads()
	}
	return groups
}

func (g *group) canServe() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(g.members)), (*candidate).Serving)
}
