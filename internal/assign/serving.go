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

// candidate is a member that may have a share.
type candidate struct {
	holds   set
	serving bool
	// since is when serving last changed.
	since time.Time
}

// targetAmong shares the partitions among the members that can serve. A member that cannot keeps what
// it holds until another can take over, and gains partitions only if no member can serve.
func targetAmong(eligible map[string]candidate, partitions set, weights Weights, due func(time.Time) bool) map[string]set {
	free := partitions
	serving, keeping := make(map[string]set, len(eligible)), map[string]set{}
	var servingSince time.Time
	for name, c := range eligible {
		if c.serving {
			if len(serving) == 0 || c.since.Before(servingSince) {
				servingSince = c.since
			}
			serving[name] = c.holds
		}
	}
	for name, c := range eligible {
		if !c.serving && (len(serving) == 0 || !due(servingSince.Add(servingDelay)) || !due(c.since.Add(problemDelay))) {
			keeping[name], free = c.holds.Intersection(free), free.Difference(c.holds)
		}
	}
	if len(serving) == 0 {
		return weights.share(partitions, keeping, false)
	}
	target := weights.share(free, serving, true)
	maps.Copy(target, keeping)
	return target
}
