// Package liveness tells which of a Ring's listed shards are running, from the Leases of their controllers'
// leader election, and which of them belong in the table. Only read.go does I/O.
package liveness

import (
	"slices"
	"time"

	"github.com/signet-k8s/signet/internal/ring/placement"
)

// recheckInterval is how often a Lease that has lapsed is looked at. A plain renewal starts no pass.
const recheckInterval = time.Second

// Failover is how far a shard has come in leaving the table and returning to it.
type Failover struct {
	// Deadline is when it leaves, if it stays down.
	Deadline time.Time
	// BackAt is set once it has left and is up again: it returns when it has renewed its Leases beyond this.
	BackAt time.Time
}

// State is all that a Verdict depends on.
type State struct {
	Shards
	// InTable are the shards in the Ring's table.
	InTable []string
	Layout  placement.Layout
	// FailoverAfter is zero if shards never leave the table.
	FailoverAfter time.Duration
	// Failovers are those of the last Verdict.
	Failovers map[string]Failover
}

// Verdict says what to make of a Ring's shards.
type Verdict struct {
	// Serving are the shards that belong in the table. Down are those that are down, in the table or not, and
	// those that have yet to return to it.
	Serving, Down []string
	// Faults says what is wrong with those that are down but run in part.
	Faults map[string]string
	// Lapsed names the Leases that are not being renewed although their shard is up.
	Lapsed []string
	// Failovers has the shards that are leaving the table, or have left it.
	Failovers map[string]Failover
	// Wake is when the Verdict may change with no event.
	Wake time.Time
}

// Judge decides which shards belong in the table. A shard's time to fail over runs only while a better one could
// take its objects. So a fault that stops one controller in every shard, or every renewal, moves nothing, even as it
// ends.
func Judge(s State) Verdict {
	v := Verdict{Faults: map[string]string{}, Failovers: map[string]Failover{}}
	var up, running, out []string
	health := map[string]Health{}
	for _, shard := range s.Listed {
		health[shard] = s.Health(shard)
		if health[shard].Up {
			up = append(up, shard)
		}
		if len(health[shard].Runs) > 0 {
			running = append(running, shard)
		}
	}
	for _, shard := range s.Listed {
		isUp := health[shard].Up
		if isUp && !s.mustWait(shard, v.Failovers) {
			v.Serving = append(v.Serving, shard)
			v.followLeases(shard, s.Leases[shard], s.Now)
			continue
		}
		// A shard that runs in part gives way only to one that is up. For one that runs nothing, any other is better.
		better := running
		if !isUp && len(health[shard].Runs) > 0 {
			better, v.Faults[shard] = up, health[shard].Fault()
		}
		v.Down = append(v.Down, shard)
		v.wakeBy(s.Now.Add(recheckInterval))
		if !isUp && s.staysInTable(shard, better, v.Failovers) {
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
func (s State) staysInTable(shard string, better []string, failovers map[string]Failover) bool {
	failover, begun := s.Failovers[shard]
	switch {
	case s.FailoverAfter == 0:
		return true
	case len(s.InTable) > 0 && !slices.Contains(s.InTable, shard):
		if begun {
			failovers[shard] = Failover{Deadline: failover.Deadline}
		}
		return false
	case !s.hasSuccessor(shard, better):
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
		failover.BackAt = s.firstExpiry(shard).Add(s.FailoverAfter)
	}
	if s.firstExpiry(shard).After(failover.BackAt) {
		return false
	}
	failovers[shard] = failover
	return true
}

// hasSuccessor reports whether one of some shards would get a shard's partitions if it left the table.
func (s State) hasSuccessor(shard string, among []string) bool {
	return slices.ContainsFunc(among, func(other string) bool {
		return !s.Layout.IsCordoned(other, "") && s.Layout.CanSucceed(s.Layout.ShardPools[other], s.Layout.ShardPools[shard])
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
