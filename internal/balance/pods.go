package balance

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// deathsKept is how long after a Pod's last death all of them are forgotten. It is twice the kubelet's longest
	// back-off, so a crash loop never outlasts it.
	deathsKept = 10 * time.Minute
	// The wait after repeated deaths is at most maxWait, and at most maxWaitDurations lease durations.
	maxWait          = 5 * time.Minute
	maxWaitDurations = 20
	// renewalPoll is how often to look for a renewal that a member waits for. A renewal alone causes no new plan.
	renewalPoll = 500 * time.Millisecond
)

// podRevision includes the revision, because a StatefulSet's Pod keeps its name when it is repaired.
type podRevision struct{ pod, revision string }

type deaths struct {
	count int
	last  time.Time
}

// doubt is a reason to give a member no first partition. A higher value is a stronger reason.
type doubt int

const (
	noDoubt doubt = iota
	// keepsDying is a member that has yet to outlive the wait that its Pod's deaths call for.
	keepsDying
	// succeeded is a member that has not renewed since its Pod made a later Lease.
	succeeded
	// successor is a member whose Pod has an earlier Lease that is succeeded.
	successor
)

// recentDeaths returns a copy without the deaths that are forgotten.
func (h History) recentDeaths(now time.Time) map[podRevision]deaths {
	recent := map[podRevision]deaths{}
	maps.Copy(recent, h.deaths)
	maps.DeleteFunc(recent, func(_ podRevision, d deaths) bool { return now.Sub(d.last) >= deathsKept })
	return recent
}

func (p *planner) countDeath(lease Lease) {
	if key := (podRevision{lease.Pod, lease.Revision}); lease.Pod != "" {
		p.plan.History.deaths[key] = deaths{count: p.plan.History.deaths[key].count + 1, last: p.Now}
	}
}

// wait is how long a member must live before it gets a share. One death costs nothing, and the second a lease duration.
func (d deaths) wait(leaseDuration time.Duration) time.Duration {
	if d.count < 2 {
		return 0
	}
	return min(leaseDuration*time.Duration(min(1<<min(d.count-2, 8), maxWaitDurations)), maxWait)
}

// holdBackByPod keeps a Pod to one share. It takes nothing from a member, and holds one back only if another that
// serves is less in doubt. A successor always waits, since its Pod's share is still counted for the earlier Lease.
func (p *planner) holdBackByPod() {
	if len(p.byPod) == 0 {
		return
	}
	// A member of another pool could not take its place.
	doubts, reasons, leastInPool := map[string]doubt{}, map[string]string{}, map[string]doubt{}
	for _, c := range p.eligible {
		leastInPool[c.Pool] = succeeded
	}
	for name, c := range p.eligible {
		doubts[name], reasons[name] = p.doubtAbout(c)
		if c.Serving() {
			leastInPool[c.Pool] = min(leastInPool[c.Pool], doubts[name])
		}
	}
	for name, c := range p.eligible {
		if doubts[name] > leastInPool[c.Pool] && c.holds.IsEmpty() {
			delete(p.eligible, name)
			p.plan.Waiting = append(p.plan.Waiting, name+" "+reasons[name])
			if doubts[name] >= succeeded {
				p.due(p.Now.Add(renewalPoll))
			}
		}
	}
}

func (p *planner) doubtAbout(c *candidate) (doubt, string) {
	succeeds := func(later, earlier *candidate) bool {
		// A dead member's last renewal can be seen late. The Pod's own clock tells when it was sent.
		renewed := earlier.UnchangedSince.After(later.firstSeen) && !earlier.Renewed.Before(later.Acquired)
		return !renewed && byAge(earlier, later) < 0
	}
	siblings, died := p.byPod[c.Pod], p.plan.History.deaths[podRevision{c.Pod, c.Revision}]
	switch wait := died.wait(c.Duration); {
	case slices.ContainsFunc(siblings, func(other *candidate) bool { return succeeds(c, other) }):
		return successor, "waits for an earlier Lease of its Pod to end or be renewed"
	case slices.ContainsFunc(siblings, func(other *candidate) bool { return succeeds(other, c) }):
		return succeeded, "has not renewed since its Pod made another Lease"
	case wait > 0 && !p.due(c.firstSeen.Add(wait)):
		return keepsDying, fmt.Sprintf("must live for %s first, because %d members of its Pod have died", wait, died.count)
	}
	return noDoubt, ""
}
