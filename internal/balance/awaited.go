package balance

import "github.com/signet-k8s/signet/api/v1alpha1"

// awaitedLoad is load that a round gave to a member, whose reports have yet to show it.
type awaitedLoad struct {
	least float64
	// From the first of these rounds on, the member's reports count for nothing, or it would come to hold everything.
	rounds int
}

const (
	// A member must report awaitedShare of the load that it is given. It is named if it has not after roundsUntilNamed.
	awaitedShare     = 0.1
	roundsUntilNamed = 5
)

// checkAwaited carries over the members whose reports still do not show the load that they were given.
func (p *planner) checkAwaited(last map[string]awaitedLoad) {
	c := &p.plan.History.costs
	c.awaited = map[string]awaitedLoad{}
	var most float64
	for _, member := range p.eligible {
		most = max(most, p.reported(member))
	}
	for name, member := range p.eligible {
		// If no member has that much load any more, it may really have gone.
		if awaited, ok := last[name]; ok && p.reported(member) < awaited.least && most*awaitedShare >= awaited.least {
			if p.roundDue {
				awaited.rounds++
			}
			c.awaited[name] = awaited
			if awaited.rounds >= roundsUntilNamed {
				p.plan.Ignored = append(p.plan.Ignored,
					name+": "+v1alpha1.AnnotationLoad+" shows almost none of the load that the member was given")
			}
		}
	}
}

// await notes that a member has been given that much load.
func (p *planner) await(name string, given float64) {
	if least := given * awaitedShare; p.Counted == nil && p.reported(p.eligible[name]) < least {
		p.plan.History.costs.awaited[name] = awaitedLoad{least: least}
	}
}

func (p *planner) reported(c *candidate) float64 {
	if c.Load == nil {
		return 0
	}
	return float64(c.Load.Total().By(p.Layout.BalanceBy))
}

// reports is whether a member's load is known. That of one whose reconciles fail is not, since failing is quick.
func (p *planner) reports(name string) bool {
	member := p.eligible[name]
	return p.Counted != nil ||
		(member.Load != nil && !member.IsFailing() && p.plan.History.costs.awaited[name].rounds == 0)
}
