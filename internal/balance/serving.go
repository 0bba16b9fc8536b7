package balance

import (
	"maps"
	"time"
)

// Members often share a fault, such as a lost permission, and report it moments apart. These delays keep partitions
// from moving to a member that has yet to report it, which would only interrupt work.
const (
	// problemDelay is how long a member keeps its partitions once it has reported a problem.
	problemDelay = 3 * time.Second
	// servingDelay is how long a member must have been free of problems before it takes those partitions over. It is
	// longer than a new member needs to notice a problem.
	servingDelay = 10 * time.Second
)

// target shares the partitions among the members that can serve. A member that cannot keeps what
// it holds until another can take over, and gains partitions only if no member can serve.
func (g *group) target() map[string]set {
	free := g.partitions
	serving, keeping := make(map[string]set, len(g.members)), map[string]set{}
	var servingSince time.Time
	for name, c := range g.members {
		if c.Serving() {
			if len(serving) == 0 || c.ServingChanged.Before(servingSince) {
				servingSince = c.ServingChanged
			}
			serving[name] = c.holds
		}
	}
	for name, c := range g.members {
		if c.Serving() {
			continue
		}
		kept := c.holds
		if len(serving) > 0 && g.due(servingSince.Add(servingDelay)) && g.due(c.ServingChanged.Add(problemDelay)) {
			kept = c.holds.Intersection(c.blocked())
		}
		if kept != c.holds {
			g.plan.FailedOver = append(g.plan.FailedOver, c.Lease)
		}
		keeping[name], free = kept.Intersection(free), free.Difference(kept)
	}
	var target map[string]set
	switch inRollout := g.followRollout(); {
	case len(serving) == 0:
		return g.shareByLoad(g.partitions, keeping, Weights.handOut)
	case inRollout:
		target = g.shareInRollout(free, serving)
	default:
		target = g.share(free, serving)
		g.balanceRound(target)
	}
	maps.Copy(target, keeping)
	return target
}
