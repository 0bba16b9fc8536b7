package liveness

import (
	"strings"
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/ring/placement"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// upAt returns Leases by which those shards are up at a time.
func upAt(now time.Time, shards string) Leases {
	leases := Leases{}
	for shard := range strings.FieldsSeq(shards) {
		leases[shard] = []Lease{{Name: shard, Expires: now.Add(10 * time.Second)}}
	}
	return leases
}

func TestJudge(t *testing.T) {
	type step struct {
		second            int
		up, serving, down string
	}
	pool := func(waits bool) placement.Layout {
		return placement.Layout{
			ShardPools: map[string]string{"c": "big"}, Pools: []placement.Pool{{Name: "big", Waits: waits}},
		}
	}
	for name, c := range map[string]struct {
		noFailover bool
		table      string
		layout     placement.Layout
		steps      []step
	}{
		"without failover a shard stays": {
			noFailover: true, table: "a b", steps: []step{{0, "a", "a b c", "b c"}, {9999, "a", "a b c", "b c"}},
		},
		"a shard fails over and returns": {table: "a b c", steps: []step{
			{0, "a b", "a b c", "c"}, {59, "a b", "a b c", "c"}, {60, "a b", "a b", "c"}, {61, "a b", "a b", "c"},
			{62, "a b c", "a b", "c"}, {122, "a b c", "a b", "c"}, {123, "a b c", "a b c", ""}}},
		"a crash loop does not bring it back": {table: "a b c", steps: []step{
			{0, "a b", "a b c", "c"}, {60, "a b", "a b", "c"}, {100, "a b c", "a b", "c"}, {110, "a b", "a b", "c"},
			{400, "a b c", "a b", "c"}}},
		"a short return starts the time anew": {table: "a b c", steps: []step{
			{0, "a b", "a b c", "c"}, {30, "a b c", "a b c", ""}, {31, "a b", "a b c", "c"}, {90, "a b", "a b c", "c"},
			{91, "a b", "a b", "c"}}},
		"an outage moves nothing, even as it ends": {table: "a b c", steps: []step{
			{0, "", "a b c", "a b c"}, {600, "", "a b c", "a b c"}, {601, "a", "a b c", "b c"}, {620, "a b c", "a b c", ""}}},
		"an outage brings no dead shard back": {table: "a b", steps: []step{{0, "", "a b", "a b c"}}},
		"a new name waits until it is up": {
			table: "a b", steps: []step{{0, "a b", "a b", "c"}, {1, "a b c", "a b c", ""}},
		},
		"a first table has every name": {steps: []step{{0, "a", "a b c", "b c"}, {60, "a", "a", "b c"}}},
		"all names are new and down":   {table: "x", steps: []step{{0, "", "a b c", "a b c"}}},
		"a pool fails over to the others": {
			table: "a b c", layout: pool(false), steps: []step{{0, "a b", "a b c", "c"}, {60, "a b", "a b", "c"}},
		},
		"unless it waits": {
			table: "a b c", layout: pool(true), steps: []step{{0, "a b", "a b c", "c"}, {60, "a b", "a b c", "c"}},
		},
		"the others do not fail over to pools": {
			table: "a b c", layout: pool(false), steps: []step{{0, "c", "a b c", "a b"}, {60, "c", "a b c", "a b"}},
		},
	} {
		s := State{Listed: []string{"a", "b", "c"}, InTable: strings.Fields(c.table), Layout: c.layout}
		if !c.noFailover {
			s.FailoverAfter = time.Minute
		}
		for _, step := range c.steps {
			s.Now = start.Add(time.Duration(step.second) * time.Second)
			s.Leases = upAt(s.Now, step.up)
			v := Judge(s)
			if serving, down := strings.Join(v.Serving, " "), strings.Join(v.Down, " "); serving != step.serving ||
				down != step.down {
				t.Errorf("%s, at %d s: %q serve and %q are down, want %q and %q", name, step.second, serving, down,
					step.serving, step.down)
			}
			if wait := v.Wake.Sub(s.Now); wait <= 0 || wait > 10*time.Second || (step.down != "" && wait > recheckInterval) {
				t.Errorf("%s, at %d s: the next look is in %s", name, step.second, wait)
			}
			s.InTable, s.Failovers = v.Serving, v.Failovers
		}
	}
}

func TestOnlyALapsedLeaseShowsThatAnUnlistedShardIsDown(t *testing.T) {
	leases := Leases{"lapsed": {{Expires: start}}, "partly": {{Expires: start}, {Expires: start.Add(time.Second)}}}
	for shard, want := range map[string]bool{
		"lapsed": true, "partly": false, "listed": true, "unlisted": false, "": false,
	} {
		if got := leases.Down(shard, []string{"listed", "partly"}, start); got != want {
			t.Errorf("shard %q is down: %t, want %t", shard, got, want)
		}
		if leases.Down(shard, []string{"listed", "partly"}, start.Add(time.Second)) {
			t.Errorf("shard %q is taken to be down although none is up", shard)
		}
	}
}
