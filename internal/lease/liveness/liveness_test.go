package liveness

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/signet-k8s/signet/internal/ring/placement"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// leasesAt returns the Leases of shards, as in "a b:Sh". A shard has a Lease for each letter, which names a controller
// and is a capital if the Lease is being renewed. A shard with no letters renews one Lease, which names no controller.
func leasesAt(now time.Time, shards string) map[string][]Lease {
	leases := map[string][]Lease{}
	for field := range strings.FieldsSeq(shards) {
		shard, letters, _ := strings.Cut(field, ":")
		if letters == "" {
			leases[shard] = []Lease{{Name: shard, Expires: now.Add(10 * time.Second)}}
		}
		for _, letter := range letters {
			controller := string(unicode.ToLower(letter))
			lease := Lease{Name: controller + "-" + shard, Controller: controller, Expires: now}
			if unicode.IsUpper(letter) {
				lease.Expires = now.Add(10 * time.Second)
			}
			leases[shard] = append(leases[shard], lease)
		}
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
		named      string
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
		"one dead controller fails its shard over": {table: "a b c", steps: []step{
			{0, "a:SH b:SH c:Sh", "a b c", "c"}, {60, "a:SH b:SH c:Sh", "a b", "c"}, {61, "a:SH b:SH c:SH", "a b", "c"},
			{122, "a:SH b:SH c:SH", "a b c", ""}}},
		"one controller's restart moves nothing": {table: "a b c", named: "s h", steps: []step{
			{0, "a:SH b:SH c:Sh", "a b c", "c"}, {59, "a:SH b:SH c:SH", "a b c", ""}, {60, "a:SH b:SH c:Sh", "a b c", "c"}}},
		"a controller that is dead everywhere moves nothing": {table: "a b c", named: "s h", steps: []step{
			{0, "a:SH b:Sh c:Sh", "a b c", "b c"}, {5, "a:Sh b:Sh c:Sh", "a b c", "a b c"},
			{600, "a:Sh b:Sh c:Sh", "a b c", "a b c"}, {601, "a:SH b:Sh c:Sh", "a b c", "b c"},
			{620, "a:SH b:SH c:SH", "a b c", ""}}},
		"but a shard that then stops altogether fails over": {table: "a b c", named: "s h", steps: []step{
			{0, "a:Sh b:Sh c:sh", "a b c", "a b c"}, {60, "a:Sh b:Sh c:sh", "a b", "a b c"}}},
		"shards that each lack a controller do not trade": {table: "a b c", named: "s h", steps: []step{
			{0, "a:Sh b:sH c:Sh", "a b c", "a b c"}, {600, "a:Sh b:sH c:Sh", "a b c", "a b c"}}},
		"an uninstalled controller neither causes nor prevents a failover": {table: "a b c", steps: []step{
			{0, "a:SHx b:SHx c:SH", "a b c", ""}, {1, "a:SHx b:Shx c:SH", "a b c", "b"}, {61, "a:SHx b:Shx c:SH", "a c", "b"},
			{62, "a:SHx b:SHx c:SH", "a c", "b"}, {123, "a:SHx b:SHx c:SH", "a b c", ""}}},
		"a named controller with no Lease is down": {table: "a b c", named: "s h", steps: []step{
			{0, "a:SH b:SH c:SX", "a b c", "c"}, {60, "a:SH b:SH c:SX", "a b", "c"}}},
		"another is not missed": {table: "a b c", named: "s", steps: []step{{0, "a:SH b:S c:S", "a b c", ""}}},
		"a misspelt controller moves nothing": {table: "a b c", named: "x", steps: []step{
			{0, "a:S b:S c:S", "a b c", "a b c"}, {600, "a:S b:S c:S", "a b c", "a b c"}}},
		"a cordoned shard takes nothing over": {
			table: "a b c", layout: placement.Layout{Cordoned: []string{"a"}}, steps: []step{
				{0, "a:S", "a b c", "b c"}, {600, "a:S", "a b c", "b c"},
			},
		},
		"a new name waits for every named controller": {table: "a b", named: "s h", steps: []step{
			{0, "a:SH b:SH c:S", "a b", "c"}, {1, "a:SH b:SH c:SH", "a b c", ""}}},
	} {
		s := State{
			Shards:  Shards{Listed: []string{"a", "b", "c"}, Controllers: strings.Fields(c.named)},
			InTable: strings.Fields(c.table), Layout: c.layout,
		}
		if !c.noFailover {
			s.FailoverAfter = time.Minute
		}
		for _, step := range c.steps {
			s.Now = start.Add(time.Duration(step.second) * time.Second)
			s.Leases = leasesAt(s.Now, step.up)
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

// A controller that has just crashed seems up until its Lease runs out.
func TestAShardReturnsOnlyOnceEveryControllerHasRenewedForLongEnough(t *testing.T) {
	now := start.Add(time.Minute)
	s := State{
		Shards:  Shards{Listed: []string{"a", "b"}, Leases: leasesAt(now, "a:SH b:SH"), Now: now},
		InTable: []string{"a"}, FailoverAfter: time.Minute,
		Failovers: map[string]Failover{"b": {BackAt: now.Add(5 * time.Second)}},
	}
	s.Leases["b"][1].Expires = now.Add(time.Second)
	if serving := strings.Join(Judge(s).Serving, " "); serving != "a" {
		t.Errorf("%q serve, want only a", serving)
	}
}

func TestStopped(t *testing.T) {
	for _, c := range []struct {
		why, leases, shard, controller string
		want                           bool
	}{
		{"its Lease has lapsed", "a:SH b:Sh", "b", "h", true},
		{"it is dead everywhere", "a:Sh b:Sh", "b", "h", true},
		{"its shard is no longer listed", "a:SH x:Sh", "x", "h", true},
		{"another controller is dead", "a:SH b:Sh", "b", "s", false},
		{"it renews one of two Leases", "a:SH b:ShH", "b", "h", false},
		{"it may be the one that runs", "a:SH b:Sh", "b", "", false},
		{"its Lease may only lack a label", "a:SH b:S", "b", "h", false},
		{"the whole shard has stopped", "a:SH x:s", "x", "h", true},
		{"a listed shard has no Lease", "a", "b", "", true},
		{"an unlisted shard needs no Lease", "a", "x", "", false},
		{"objects with no shard have no Lease", "a", "", "h", false},
		{"nothing is renewed", "a:sh b:sh", "b", "h", false},
	} {
		s := Shards{Listed: []string{"a", "b"}, Leases: leasesAt(start, c.leases), Now: start}
		if got := s.Stopped(c.shard, c.controller); got != c.want {
			t.Errorf("%s: got %t, want %t", c.why, got, c.want)
		}
	}
}
