package assign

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
func (p *planner) target(partitions set) map[string]set {
	free := partitions
	serving, keeping := make(map[string]set, len(p.eligible)), map[string]set{}
	var servingSince time.Time
	for name, c := range p.eligible {
		if c.Serving() {
			if len(serving) == 0 || c.ServingChanged.Before(servingSince) {
				servingSince = c.ServingChanged
			}
			serving[name] = c.holds
		}
	}
	for name, c := range p.eligible {
		if !c.Serving() && (len(serving) == 0 || !p.due(servingSince.Add(servingDelay)) || !p.due(c.ServingChanged.Add(problemDelay))) {
			keeping[name], free = c.holds.Intersection(free), free.Difference(c.holds)
		}
	}
	var target map[string]set
	switch inRollout := p.followRollout(); {
	case len(serving) == 0:
		return p.Weights.share(partitions, keeping, false)
	case inRollout:
		target = p.shareInRollout(free, serving)
	default:
		target = p.Weights.share(free, serving, true)
	}
	maps.Copy(target, keeping)
	return target
}
