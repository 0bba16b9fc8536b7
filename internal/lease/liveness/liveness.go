// Package liveness tells which of a Ring's listed shards are running, from the Leases of their own leader
// election, and which of them belong in the table. Only read.go does I/O.
package liveness

import (
	"slices"
	"time"

	"github.com/signet-k8s/signet/internal/ring/placement"
)

// recheckInterval is how often a Lease that has lapsed is looked at. A plain renewal starts no pass.
const recheckInterval = time.Second

// Lease is one of a shard's Leases.
type Lease struct {
	Name string
	// Expires is by this server's clock. It is zero if the Lease has no holder.
	Expires time.Time
}

// Leases are the Leases that carry a Ring's shard label, by its value.
type Leases map[string][]Lease

// Up reports whether any Lease of a shard is being renewed.
func (l Leases) Up(shard string, now time.Time) bool {
	return slices.ContainsFunc(l[shard], func(lease Lease) bool { return lease.Expires.After(now) })
}

// expires returns when the last of a shard's Leases runs out.
func (l Leases) expires(shard string) time.Time {
	return slices.MaxFunc(l[shard], func(a, b Lease) int { return a.Expires.Compare(b.Expires) }).Expires
}

// Down reports whether a shard is known not to run. One that the Ring does not list need not have a Lease, so
// it is down only if it has let one lapse. While no shard is up, the Leases may be what is wrong.
func (l Leases) Down(shard string, listed []string, now time.Time) bool {
	anyUp := slices.ContainsFunc(listed, func(other string) bool { return l.Up(other, now) })
	return anyUp && !l.Up(shard, now) && (len(l[shard]) > 0 || slices.Contains(listed, shard))
}

// Failover is how far a shard has come in leaving the table and returning to it.
type Failover struct {
	// Deadline is when it leaves, if it stays down.
	Deadline time.Time
	// BackAt is set once it has left and is up again: it returns when it has renewed a Lease beyond this.
	BackAt time.Time
}

// State is all that a Verdict depends on.
type State struct {
	// Listed are the shards in the Ring's spec, and InTable those in its table.
	Listed, InTable []string
	Layout          placement.Layout
	Leases          Leases
	// FailoverAfter is zero if shards never leave the table.
	FailoverAfter time.Duration
	// Failovers are those of the last Verdict.
	Failovers map[string]Failover
	Now       time.Time
}

// Verdict says what to make of a Ring's shards.
type Verdict struct {
	// Serving are the shards that belong in the table. Down are those that are down, in the table or not, and
	// those that have yet to return to it.
	Serving, Down []string
	// Lapsed names the Leases that are not being renewed although their shard is up.
	Lapsed []string
	// Failovers has the shards that are leaving the table, or have left it.
	Failovers map[string]Failover
	// Wake is when the Verdict may change with no event.
	Wake time.Time
}

// Judge decides which shards belong in the table. A shard's time to fail over runs only while one that could
// take its objects is up, so an outage that stops every renewal moves nothing, even as it ends.
func Judge(s State) Verdict {
	v := Verdict{Failovers: map[string]Failover{}}
	up := slices.DeleteFunc(slices.Clone(s.Listed), func(shard string) bool { return !s.Leases.Up(shard, s.Now) })
	var out []string
	for _, shard := range s.Listed {
		isUp := slices.Contains(up, shard)
		if isUp && !s.mustWait(shard, v.Failovers) {
			v.Serving = append(v.Serving, shard)
			v.followLeases(shard, s.Leases[shard], s.Now)
			continue
		}
		v.Down = append(v.Down, shard)
		v.wakeBy(s.Now.Add(recheckInterval))
		if !isUp && s.staysInTable(shard, up, v.Failovers) {
			v.Serving = append(v.Serving, shard)
		} else {
			out = append(out, shard)
		}
	}
	// Partitions with no shard would leave new objects unlabelled, for whichever controller takes those.
	others := slices.Clone(v.Serving)
	for _, shard := range out {
		if !s.hasSuccessor(shard, others) {
			v.Serving = append(v.Serving, shard)
		}
	}
	return v
}

// staysInTable decides for a shard that is down, and records its Failover if it has one.
func (s State) staysInTable(shard string, up []string, failovers map[string]Failover) bool {
	failover, begun := s.Failovers[shard]
	switch {
	case s.FailoverAfter == 0:
		return true
	case len(s.InTable) > 0 && !slices.Contains(s.InTable, shard):
		if begun {
			failovers[shard] = Failover{Deadline: failover.Deadline}
		}
		return false
	case !s.hasSuccessor(shard, up):
		return true
	case !begun:
		failover.Deadline = s.Now.Add(s.FailoverAfter)
	}
	failovers[shard] = failover
	return s.Now.Before(failover.Deadline)
}

// mustWait reports whether a shard that is up stays out of the table, and records its Failover if so. One that has
// failed over must renew for FailoverAfter first, or each turn of a crash loop would move its objects twice.
func (s State) mustWait(shard string, failovers map[string]Failover) bool {
	failover, begun := s.Failovers[shard]
	if !begun || s.FailoverAfter == 0 || slices.Contains(s.InTable, shard) {
		return false
	}
	if failover.BackAt.IsZero() {
		failover.BackAt = s.Leases.expires(shard).Add(s.FailoverAfter)
	}
	if s.Leases.expires(shard).After(failover.BackAt) {
		return false
	}
	failovers[shard] = failover
	return true
}

// hasSuccessor reports whether one of some shards would get a shard's partitions if it left the table.
func (s State) hasSuccessor(shard string, among []string) bool {
	pool := s.Layout.ShardPools[shard]
	waits := slices.ContainsFunc(s.Layout.Pools, func(p placement.Pool) bool { return p.Name == pool && p.Waits })
	return slices.ContainsFunc(among, func(other string) bool {
		return s.Layout.ShardPools[other] == pool || (s.Layout.ShardPools[other] == "" && !waits)
	})
}

func (v *Verdict) followLeases(shard string, leases []Lease, now time.Time) {
	for _, lease := range leases {
		if lease.Expires.After(now) {
			v.wakeBy(lease.Expires)
		} else {
			v.Lapsed = append(v.Lapsed, lease.Name+" of shard "+shard)
			v.wakeBy(now.Add(recheckInterval))
		}
	}
}

func (v *Verdict) wakeBy(at time.Time) {
	if v.Wake.IsZero() || at.Before(v.Wake) {
		v.Wake = at
	}
}
