//go:build chaos

// Package chaos runs real servers and members under load and random faults, and has the result
// judged by package checker. See docs/maintainers/chaos.md.
package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "Decides the faults that are drawn, and the load.")
	faultsFlag = flag.Int("faults", 500, "How many faults to inject.")
	onlyFlag   = flag.String("only", "", "A regular expression that selects the kinds of fault by name.")
	quickFlag  = flag.Bool("quick", false, "Leave out the faults that hold a run up for long.")
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

func TestChaos(t *testing.T) {
	if *faultsFlag < 1 {
		t.Fatalf("-faults must be at least 1, not %d", *faultsFlag)
	}
	only, err := regexp.Compile(*onlyFlag)
	testbed.Must(t, err)
	faults := slices.Clone(allFaults)
	if *quickFlag {
		faults = slices.Clone(quickFaults)
	}
	faults = slices.DeleteFunc(faults, func(f fault) bool { return !only.MatchString(f.name) })
	if len(faults) == 0 {
		t.Fatalf("-only=%s matches no fault", only)
	}
	verdict, err := run(t, build(t), plan{
		seed: *seedFlag, count: *faultsFlag, perRound: 100, faults: faults, rings: []string{
			libraryRing, builtinRing, launcherRing,
		},
		gap:      time.Second,     // Most faults last longer, so they overlap.
		patience: 3 * time.Minute, // After an outage, client-go can wait a minute before it watches again.
	})
	if len(verdict) > 0 || err != nil {
		t.Fatalf("seed %d: %s\n%v", *seedFlag, verdict, err)
	}
}

// plan describes a run.
type plan struct {
	seed   uint64
	count  int
	faults []fault
	rings  []string
	// perRound is the number of faults after which the cluster must come to rest. Otherwise a late
	// restart could hide what an early fault had left stuck.
	perRound int
	// gap is the mean time from one fault to the next.
	gap time.Duration
	// patience is how long the cluster may take to come to rest after a round.
	patience time.Duration
	// until, if set, is the only rule whose breach ends the run early.
	until checker.Rule
}

func fork(dice *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(dice.Uint64(), dice.Uint64())) }

// run stops after the first round that breaks a rule. The error describes a Ring that did not recover.
func run(t *testing.T, programs binaries, p plan) (checker.Verdict, error) {
	ctx, s, dice := t.Context(), newStage(t, programs, p.rings), rand.New(rand.NewPCG(p.seed, 0))
	users := s.newUsers(dice)
	for _, u := range users {
		u.populate(ctx)
	}
	began := time.Now()
	defer func() { t.Logf("Seed %d, %s\n%s", p.seed, time.Since(began).Round(time.Second), summary(s.records())) }()

	for done := 0; done < p.count; {
		count := min(p.perRound, p.count-done)
		for _, r := range s.rings {
			testbed.Eventually(t, func() error { return r.noteUnedited(ctx, s.Client) })
		}
		s.round(ctx, users, dice, p, count)
		done += count

		healed := time.Now()
		verdict, err := s.awaitRest(ctx, p.patience)
		switch {
		case len(verdict) == 0 && err == nil && !t.Failed():
			t.Logf("%d faults; at rest %s after the last had ended", done, time.Since(healed).Round(time.Second/10))
		case p.until == "" || verdict.Breaks(p.until) || done == p.count || t.Failed():
			return verdict, err
		}
	}
	return nil, nil
}

// round injects faults under load, and returns when both have ended.
func (s *stage) round(ctx context.Context, users []*user, dice *rand.Rand, p plan, count int) {
	var load sync.WaitGroup
	defer load.Wait()
	loading, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	for _, u := range users {
		load.Go(func() {
			for sleep(loading, between(u.dice, 0, u.ring.thinkTime)) {
				u.act(ctx)
			}
		})
	}

	var deck []fault
	for _, f := range p.faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	for lastStruck := time.Now(); count > 0 && !s.t.Failed(); {
		// Each fault uses the same amount of randomness whatever its outcome, so a seed always gives the same faults.
		f, gap, own := pick(dice, deck), between(dice, 0, 2*p.gap), fork(dice)
		at := time.Now()
		switch target, err := f.strike(ctx, s, own); {
		case errors.Is(err, errNoTarget) && time.Since(lastStruck) < time.Minute:
			gap /= 10
		case err != nil:
			s.t.Errorf("could not %s: %v", f.name, err)
		default:
			s.history.Add(history.Record{At: at, Type: history.Injected, Detail: f.name, Name: target})
			count, lastStruck = count-1, time.Now()
		}
		sleep(ctx, gap)
	}
	s.faults.Wait()
}

// awaitRest returns the checker's verdict once it is empty, has a breach that waiting cannot undo, or time is up.
func (s *stage) awaitRest(ctx context.Context, patience time.Duration) (checker.Verdict, error) {
	for deadline := time.Now().Add(patience); ; sleep(ctx, time.Second) {
		var rings []checker.Ring
		var errs []error
		complete := true
		for _, r := range s.rings {
			snapshot, err := r.snapshot(ctx, s.Client)
			rings, errs = append(rings, snapshot), append(errs, err, r.healthy(ctx, s.Client))
			complete = complete && err == nil
		}
		// The history is read after the snapshots, so that it has the finalization of every object that they lack.
		records := s.records()
		verdict, _ := checker.History(records)
		final := len(verdict) > 0 || time.Now().After(deadline)
		if complete {
			verdict = append(verdict, checker.AtRest(records, rings)...)
		}
		final = final || verdict.Breaks(checker.Kept) || verdict.Breaks(checker.Finalized) ||
			verdict.Breaks(checker.NotRewritten)
		if err := errors.Join(errs...); final || (len(verdict) == 0 && err == nil) {
			return verdict, err
		}
	}
}

func (s *stage) records() []history.Record {
	records, err := history.Read(s.dir)
	testbed.Must(s.t, err)
	return records
}

func summary(records []history.Record) string {
	counts := map[string]int{}
	for _, r := range records {
		switch {
		case r.Type == history.Injected:
			counts["faults"]++
			counts["faults: "+r.Detail]++
		case r.Type == history.Request && r.Error != "":
			counts["load: failed tries"]++
		case r.Type == history.Request:
			counts["load: "+r.Detail]++
		case r.Type == history.Observed && r.Green:
			counts["observations of a green Ring"]++
		case r.Type == history.Exited:
			counts["processes restarted"]++
		case r.Type == history.Granted:
			counts["tables observed"]++
		case r.Type == history.Finalized:
			counts["finalizations"]++
		}
	}
	_, coverage := checker.History(records)
	counts["members: actuator calls"] = coverage.Works
	counts["members: handovers of an object"] = coverage.Handovers
	counts["members: calls overtaken during a pause"] = coverage.PausedWorks
	counts["members: writes tried by those calls"] = coverage.LateWrites
	counts["launchers: children"] = coverage.Children
	counts["launchers: children overtaken during a pause"] = coverage.PausedChildren
	counts["launchers: reconciles"] = coverage.ChildWorks
	counts["launchers: handovers of an object"] = coverage.ChildHandovers
	counts["launchers: handovers from a running child"] = coverage.Forgotten

	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&text, "%7d  %s\n", counts[name], name)
	}
	return text.String()
}
