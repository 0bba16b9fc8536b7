package balance_test

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/balance"
)

func ignoreRevisions(_ *world, s *balance.State) {
	for i := range s.Leases {
		s.Leases[i].Revision = ""
	}
}

func ignorePods(_ *world, s *balance.State) {
	for i := range s.Leases {
		s.Leases[i].Pod = ""
	}
}

func ignoreReports(_ *world, s *balance.State) {
	for i := range s.Leases {
		s.Leases[i].Dead = false
	}
}

func forgetHistory(_ *world, s *balance.State) { s.History = balance.History{} }

// forgetDeaths counts each death for a revision of its own.
func forgetDeaths(_ *world, s *balance.State) {
	for i, lease := range s.Leases {
		if lease.Ended {
			s.Leases[i].Revision = lease.Name
		}
	}
}

func (d *deployment) require(ok bool, format string, args ...any) {
	if !ok {
		d.err = cmp.Or(d.err, fmt.Errorf(format, args...))
	}
}

func (d *deployment) requireMoves(most int) {
	d.require(d.moves() <= most, "%d moves of %d partitions among %d replicas, want at most %d", d.moves(), d.partitions,
		d.replicas, most)
}

// halfway starts a rollout from "a" to "b", and returns once "b" holds something. wasted is a share for each of its
// Pods.
func halfway(seed uint64, s sabotage) (d *deployment, wasted int) {
	d = newDeployment(seed, s, "a", 4+int(seed%4))
	d.revision = "b"
	d.runUntil(func() bool { return d.heldByRevision("b") > 0 })
	return d, (d.made - d.replicas) * (d.partitions/d.replicas + 1)
}

// stuck starts a rollout whose one new member joins, but never becomes ready.
func stuck(seed uint64, s sabotage) *deployment {
	d := newDeployment(seed, s, "a", 3)
	d.revision, d.neverReady = "b", "b"
	d.run(10)
	return d
}

func rollsOutWithASurge(from string) func(uint64, sabotage) error {
	return func(seed uint64, s sabotage) error {
		d := newDeployment(seed, s, from, 1+int(seed%8))
		d.revision, d.surge, d.changeLeaders = "b", 1+d.dice.IntN(3), seed%3 == 0
		d.finish()
		d.requireMoves(d.partitions)
		return d.err
	}
}

// A Pod that stops before its successor has joined leaves partitions that must move twice.
func rollsOutWithUnavailablePods(replicas, surge, unavailable int) func(uint64, sabotage) error {
	return func(seed uint64, s sabotage) error {
		roll := func(s sabotage) *deployment {
			d := newDeployment(seed, s, "a", replicas)
			d.revision, d.surge, d.unavailable = "b", surge, unavailable
			d.finish()
			return d
		}
		d := roll(s)
		d.requireMoves(roll(ignoreRevisions).moves())
		return d.err
	}
}

func crashLoops(reported bool) func(uint64, sabotage) error {
	return func(seed uint64, s sabotage) error {
		d := newDeployment(seed, s, "a", 2)
		looping, kept := d.pods[0], [2]int{}
		for life := range 16 {
			d.crash(looping, reported, time.Second+d.within(2))
			for range 8 {
				d.run(1)
				held := d.heldByPod(looping)
				d.require(held <= d.partitions/2, "the Pod has %d of %d partitions", held, d.partitions)
				kept[life/8] += held
			}
		}
		d.require(kept[0] > 0 && kept[1] == 0,
			"the Pod kept %d partition-seconds in its first lives, and %d in the later ones", kept[0], kept[1])
		d.runUntil(d.sharesAreRight)
		return d.err
	}
}

// TestDeployments runs each story on the real decisions, which must pass it, and then with a rule taken away, which
// must fail it.
func TestDeployments(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		story  func(seed uint64, s sabotage) error
		caught sabotage
	}{
		"a surge":                        {rollsOutWithASurge("a"), ignoreRevisions},
		"from members without revisions": {rollsOutWithASurge(""), ignoreRevisions},
		"no surge":                       {story: rollsOutWithUnavailablePods(3, 0, 1)},
		"a quarter of eight":             {story: rollsOutWithUnavailablePods(8, 2, 2)},
		"a crash loop":                   {crashLoops(false), ignorePods},
		"a crash loop that is reported":  {crashLoops(true), forgetDeaths},
		"a rollback": {func(seed uint64, s sabotage) error {
			d, wasted := halfway(seed, s)
			d.revision = "a"
			first, had := d.pods[0], 0
			d.runUntil(func() bool {
				if d.heldByRevision("b") == 0 {
					return true
				}
				d.require(d.heldByPod(first) >= had, "a member that stays went from %d partitions to %d", had, d.heldByPod(first))
				had = d.heldByPod(first)
				return false
			})
			d.finish()
			d.requireMoves(2 * wasted)
			return d.err
		}, ignoreRevisions},
		"three revisions": {func(seed uint64, s sabotage) error {
			d, wasted := halfway(seed, s)
			d.revision = "c"
			d.finish()
			d.requireMoves(d.partitions + wasted)
			return d.err
		}, ignoreRevisions},
		"a stuck rollout": {func(seed uint64, s sabotage) error {
			d := stuck(seed, s)
			d.run(45)
			d.requireMoves(0)
			d.run(20)
			d.require(d.sharesAreRight(), "after a minute, %w", errUneven)
			d.neverReady = "none"
			d.finish()
			d.requireMoves(d.partitions + d.partitions/4)
			return d.err
		}, forgetHistory},
		"a stuck rollout with a crash loop": {func(seed uint64, s sabotage) error {
			d := stuck(seed, s)
			d.add("b")
			for d.run(7); d.now.Before(d.pods[3].starts.Add(70 * time.Second)); d.run(7) {
				d.crash(d.pods[4], true, 3*time.Second)
			}
			d.require(d.heldByPod(d.pods[3]) > 0, "after a minute, the healthy new member has nothing")
			return d.err
		}, forgetHistory},
		"an old member crashes": {func(seed uint64, s sabotage) error {
			d := stuck(seed, s)
			d.crash(d.pods[0], seed%2 == 0, time.Second)
			d.run(15)
			d.require(d.heldByRevision("b") == d.partitions/3, "the new member inherited %d partitions", d.heldByRevision("b"))
			d.requireMoves(d.partitions / 3)
			return d.err
		}, ignoreRevisions},
		"an old Pod is replaced by an old one": {func(seed uint64, s sabotage) error {
			d := stuck(seed, s)
			d.add("b")
			d.run(7)
			for i := range 2 {
				d.pods[0].stops = d.now
				d.add("a")
				d.run(12)
				d.require(d.heldByRevision("b") >= (i+1)*d.partitions/5, "the new members inherited %d partitions",
					d.heldByRevision("b"))
			}
			d.requireMoves(2 * d.partitions / 3)
			return d.err
		}, ignoreRevisions},
		"a crash that is reported": {func(seed uint64, s sabotage) error {
			d := newDeployment(seed, s, "a", 3)
			d.crash(d.pods[0], true, time.Hour)
			d.run(3)
			d.require(d.sharesAreRight(), "three seconds after the report, %w", errUneven)
			return d.err
		}, ignoreReports},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var caught error
			for seed := range seeds(12) {
				if err := c.story(seed, sound); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				if caught == nil && c.caught != nil {
					caught = c.story(seed, c.caught)
				}
			}
			if c.caught != nil && (caught == nil || errors.Is(caught, errTwoWorkers)) {
				t.Errorf("with a rule taken away, got %v", caught)
			}
			t.Log(caught)
		})
	}
}
