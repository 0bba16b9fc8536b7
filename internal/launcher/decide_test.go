package launcher

import (
	"slices"
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

var timing = Timing{Settle: 2 * time.Second, IdleTimeout: 15 * time.Second, StopTimeout: 10 * time.Second}

func at(second int) time.Time { return time.Unix(1_000_000+int64(second), 0) }

func set(text string) v1alpha1.PartitionSet {
	s, err := v1alpha1.ParsePartitionSet(text)
	if err != nil {
		panic(err)
	}
	return s
}

// table is what the member sees from some second on.
type table struct {
	share     string
	releasing bool
}

// replay returns the seconds at which a child starts and is stopped. Each child exits at once. drains are when drains
// are seen.
func replay(tables map[int]table, drains []int) (starts, stops []int) {
	var s situation
	var current table
	t := timing
	t.IdleTimeout = 0
	for second := range 100 {
		if next, ok := tables[second]; ok {
			current = next
		}
		if slices.Contains(drains, second) {
			s.mayRelease(0, at(second))
		}
		s.observe(t, at(second), "lease", set(current.share), current.releasing)
		if s.next(t) == stop {
			stops = append(stops, second)
			s.childEnded(t, at(second))
		}
		if s.next(t) == start {
			starts, s.child = append(starts, second), &run{lease: "lease", share: s.share, started: at(second)}
		}
	}
	return starts, stops
}

func TestWhenTheChildIsRestarted(t *testing.T) {
	every := func(from, to, step int) (seconds []int) {
		for ; from <= to; from += step {
			seconds = append(seconds, from)
		}
		return seconds
	}
	for name, c := range map[string]struct {
		tables                map[int]table
		drains, starts, stops []int
	}{
		"no partitions": {tables: map[int]table{0: {}}},
		"others' tables": {
			tables: map[int]table{0: {"0-3", false}, 20: {"0-3", true}, 21: {"0-3", false}}, starts: []int{2},
		},
		"a joiner's grants": {
			tables: map[int]table{0: {"0", true}, 4: {"0-1", true}, 6: {"0-2", false}}, starts: []int{8},
		},
		"a stuck release": {tables: map[int]table{0: {"0", true}}, starts: []int{10}},
		"a gain that is undone": {
			tables: map[int]table{0: {"0", false}, 20: {"0-1", false}, 21: {"0", false}}, starts: []int{2},
		},
		"losing everything": {tables: map[int]table{0: {"0", false}, 20: {"", true}}, starts: []int{2}, stops: []int{20}},
		"three joins": {
			tables: map[int]table{
				0: {"0-11", false}, 20: {"0-5", true}, 21: {"0-3", true}, 22: {"0-2", true}, 25: {"0-2", false},
			},
			starts: []int{2, 25}, stops: []int{24},
		},
		"a release and then a gain": {
			tables: map[int]table{0: {"0-3", false}, 20: {"0-1", true}, 23: {"0-1,8-9", false}},
			starts: []int{2, 24}, stops: []int{22},
		},
		"another member is slow to release": {
			tables: map[int]table{0: {"0-3", false}, 20: {"0-1", true}},
			starts: []int{2, 24}, stops: []int{22},
		},
		"a gain with more to come": {
			tables: map[int]table{0: {"0", false}, 20: {"0-1", true}, 25: {"0-2", false}},
			starts: []int{2, 27}, stops: []int{27},
		},
		"a table that never settles": {
			tables: map[int]table{0: {"0", false}, 20: {"0-1", true}, 24: {"0-2", true}, 29: {"0-3", true}},
			starts: []int{2, 32}, stops: []int{30},
		},
		"a burst of drains": {
			tables: map[int]table{0: {"0", false}}, drains: every(20, 25, 1), starts: []int{2, 27}, stops: []int{27},
		},
		"a stream of drains": {
			tables: map[int]table{0: {"0", false}}, drains: every(20, 99, 1), starts: []int{2, 50, 81}, stops: []int{50, 81},
		},
		"a young child's drain": {
			tables: map[int]table{0: {"0", false}}, drains: []int{3}, starts: []int{2, 8}, stops: []int{8},
		},
	} {
		if starts, stops := replay(c.tables, c.drains); !slices.Equal(starts, c.starts) || !slices.Equal(stops, c.stops) {
			t.Errorf("%s: starts at %v and stops at %v, want %v and %v", name, starts, stops, c.starts, c.stops)
		}
	}
}

func TestNext(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*situation, *run)
		want   action
	}{
		"an outdated child": {func(*situation, *run) {}, awaitIdle},
		"still busy":        {func(_ *situation, r *run) { r.awaitingIdle = at(86) }, awaitIdle},
		"busy for too long": {func(_ *situation, r *run) { r.awaitingIdle = at(85) }, stop},
		"idle":              {func(_ *situation, r *run) { r.awaitingIdle, r.idle = at(99), true }, stop},
		"idle after a further change": {
			func(s *situation, r *run) { s.shareChanged, r.awaitingIdle, r.idle = at(100), at(99), true }, stop,
		},
		"the share came back": {
			func(s *situation, r *run) { s.share, r.awaitingIdle, r.idle = r.share, at(99), true }, wait,
		},
		"stopping":                      {func(_ *situation, r *run) { r.signalled = at(91) }, wait},
		"stopping for too long":         {func(_ *situation, r *run) { r.signalled = at(90) }, kill},
		"no Lease":                      {func(s *situation, _ *run) { s.lease, s.share = "", set("") }, kill},
		"no Lease while stopping":       {func(s *situation, r *run) { s.lease, r.signalled = "", at(100) }, kill},
		"the same share on a new Lease": {func(s *situation, r *run) { s.lease, s.share = "new", r.share }, kill},
		"another Ring of that name":     {func(s *situation, r *run) { s.ring, r.signalled = "new", at(100) }, kill},
		"backing off":                   {func(s *situation, _ *run) { s.child, s.backOffEnds = nil, at(101) }, wait},
		"after backing off":             {func(s *situation, _ *run) { s.child, s.backOffEnds = nil, at(100) }, start},
	} {
		child := &run{lease: "lease", share: set("0-3"), started: at(0)}
		s := situation{now: at(100), lease: "lease", share: set("0-1"), shareChanged: at(95), actBy: at(105), child: child}
		c.change(&s, child)
		if s.next(timing) != c.want {
			t.Errorf("%s: the action is %q, want %q", name, s.next(timing), c.want)
		}
	}
}

func TestWhenAChildThatIsNeverIdleIsStopped(t *testing.T) {
	patient := Timing{IdleTimeout: 90 * time.Second}
	for name, c := range map[string]struct {
		at   func(second int) childmetrics.Controller
		want int
	}{
		"short reconciles on timers": {func(int) childmetrics.Controller {
			return childmetrics.Controller{Longest: 0.2}
		}, 30},
		"a backlog that shrinks": {func(second int) childmetrics.Controller {
			return childmetrics.Controller{Longest: 0.2, Queued: float64(max(40-second, 0))}
		}, 70},
		"a long reconcile now and then": {func(second int) childmetrics.Controller {
			return childmetrics.Controller{Longest: float64(second % 20)}
		}, 90},
		"no ages": {func(int) childmetrics.Controller { return childmetrics.Controller{Active: 1} }, 90},
	} {
		s := situation{child: &run{share: set("0")}}
		s.child.note(at(0), childmetrics.Sample{"c": c.at(0)})
		s.child.awaitingIdle = at(0)
		second := 0
		for s.now = at(0); s.next(patient) != stop; s.now = at(second) {
			second++
			s.child.note(at(second), childmetrics.Sample{"c": c.at(second)})
		}
		if second != c.want {
			t.Errorf("%s: it is stopped after %d s, want %d", name, second, c.want)
		}
	}
}

func TestNextForAChildThatForgets(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*situation, *run)
		want   action
	}{
		"a loss": {func(*situation, *run) {}, awaitIdle},
		"idle":   {func(_ *situation, r *run) { r.awaitingIdle, r.idle = at(99), true }, forget},
		"idle during a gain": {
			func(_ *situation, r *run) { r.awaitingIdle, r.idle, r.gaining = at(99), true, 1 }, awaitIdle,
		},
		"busy for a moment":    {func(_ *situation, r *run) { r.awaitingIdle = at(98) }, awaitIdle},
		"busy with short ones": {func(_ *situation, r *run) { r.awaitingIdle = at(97) }, forget},
		"busy with a long one": {
			func(_ *situation, r *run) { r.awaitingIdle, r.inLongReconcile = at(86), true }, awaitIdle,
		},
		"busy for too long": {
			func(_ *situation, r *run) { r.awaitingIdle, r.inLongReconcile = at(85), true }, forget,
		},
		"no loss": {func(s *situation, r *run) { s.share = r.share }, wait},
		"a drain": {func(s *situation, r *run) { s.share, r.firstDrain = r.share, at(100) }, awaitIdle},
		"losing everything": {
			func(s *situation, r *run) { s.share, r.awaitingIdle, r.idle = set(""), at(99), true }, stop,
		},
		"after a loss that failed": {
			func(_ *situation, r *run) { r.awaitingIdle, r.idle, r.outdated = at(99), true, true }, stop,
		},
		"no controllers": {
			func(_ *situation, r *run) { r.awaitingIdle, r.idle, r.hadControllers = at(99), true, false }, stop,
		},
		"granted what is leaving": {
			func(_ *situation, r *run) { r.share, r.leaving, r.forgetting = set("0"), set("1"), true }, awaitIdle,
		},
	} {
		child := &run{lease: "lease", share: set("0-3"), started: at(0), arrived: true, hadControllers: true}
		s := situation{now: at(100), lease: "lease", share: set("0-1"), filtered: true, forgets: true, child: child}
		c.change(&s, child)
		if s.next(timing) != c.want {
			t.Errorf("%s: the action is %q, want %q", name, s.next(timing), c.want)
		}
	}
}

func TestAPacedLoss(t *testing.T) {
	// sizes returns the slices in which a leaving child's partitions go, each of which is that much work.
	sizes := func(work, limit time.Duration) (sizes []int, took time.Duration) {
		paced := timing
		paced.Pace = limit
		c := &run{share: set("0-19"), arrived: true, hadControllers: true, idle: true, awaitingIdle: at(0)}
		c.pace.began = at(0)
		s := situation{now: at(0), filtered: true, forgets: true, child: c}
		for ; s.next(paced) != stop; s.now = s.now.Add(100 * time.Millisecond) {
			if part := s.nextLoss(paced); s.next(paced) == forget {
				sizes, c.share = append(sizes, part.Len()), c.share.Difference(part)
				c.pace.gave(s.now, part.Len(), time.Duration(part.Len())*work, 2)
			}
		}
		return append(sizes, c.share.Len()), s.now.Sub(at(0))
	}
	for _, c := range []struct {
		work, limit, took time.Duration
		want              []int
	}{
		{time.Second, 0, 0, []int{20}},
		{0, time.Minute, 500 * time.Millisecond, []int{1, 1, 2, 4, 8, 4}},
		{200 * time.Millisecond, time.Minute, 5300 * time.Millisecond, []int{1, 1, 2, 4, 5, 5, 2}},
		{2 * time.Second, 10 * time.Second, 10 * time.Second, []int{1, 1, 1, 17}},
	} {
		if got, took := sizes(c.work, c.limit); !slices.Equal(got, c.want) || took != c.took {
			t.Errorf("%s each within %s: %v in %s, want %v in %s", c.work, c.limit, got, took, c.want, c.took)
		}
	}
}

func TestForHowLongEventsAreHeld(t *testing.T) {
	for name, c := range map[string]struct {
		oldest func(second int) int
		want   string
	}{
		"short reconciles":       {func(int) int { return 0 }, "##......##......##......"},
		"one that began earlier": {func(second int) int { return second + 5 }, "........................"},
		"one that began later":   {func(second int) int { return max(second-1, 0) }, "##......................"},
		"overlapping ones":       {func(second int) int { return 3 + second%3 }, "...##########..........##"},
	} {
		var h hold
		got := ""
		for second := range len(c.want) {
			on := h.isOn(at(second), time.Duration(c.oldest(second))*time.Second)
			got += map[bool]string{true: "#", false: "."}[on]
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestADrainIsReleasedOnlyIfTheChildNeverHadTheObject(t *testing.T) {
	s := situation{child: &run{share: set("0"), started: at(10)}}
	if !s.mayRelease(0, at(9)) || !s.mayRelease(1, at(11)) || !s.child.firstDrain.IsZero() {
		t.Error("a drain from before the child, or outside its share, waits for it")
	}
	if s.mayRelease(0, at(10)) || s.mayRelease(0, at(11)) {
		t.Error("a drain was released under a child that may have the object")
	}
	s.child.forgot(at(12), true)
	if !s.mayRelease(0, at(11)) || s.mayRelease(0, at(12)) {
		t.Error("a sweep should release exactly the drains that were seen before it")
	}
	s.child = nil
	if !s.mayRelease(0, at(13)) {
		t.Error("a drain waits although no child runs")
	}
}

func TestActivityAddsUpAcrossChildren(t *testing.T) {
	var a childActivity
	now := time.Now()
	for _, sample := range []childmetrics.Sample{
		{"c": {Reconciles: 5, Errors: 1}}, {"c": {Reconciles: 5, Errors: 2}}, {"c": {Reconciles: 6, Errors: 2}}, nil,
		{"c": {Reconciles: 2, Queued: 3, Longest: 60}},
	} {
		a.add(now, sample)
	}
	got := activity.Parse(a.encode())
	if got == nil || got.Finished != 8 || got.Failed != 2 || got.Queued != 3 || now.Sub(got.Oldest.Since) < time.Minute {
		t.Errorf("the report is %+v", got)
	}
}

func TestCrashes(t *testing.T) {
	var c crashes
	var backOffs []time.Duration
	for i := range 8 {
		backOffs = append(backOffs, c.add(at(i), "it failed")/time.Millisecond)
		if reported := len(c.failures(at(i))) > 0; reported != (i >= 2) {
			t.Errorf("failure %d: reported is %t", i+1, reported)
		}
	}
	if want := []time.Duration{500, 1000, 2000, 4000, 8000, 16000, 30000, 30000}; !slices.Equal(backOffs, want) {
		t.Errorf("the back-offs are %d ms, want %d", backOffs, want)
	}
	if len(c.failures(at(7+255))) == 0 || len(c.failures(at(7+256))) > 0 || !c.failing {
		t.Error("after eight failures, the problem should lapse in 256 s, with the launcher still unready")
	}
	if c.failures(at(7))[0].WithObjects {
		t.Error("a launcher whose child has never worked keeps its share")
	}
	c.running(9 * time.Second)
	if len(c.failures(at(50))) == 0 {
		t.Error("a child that has only just started counts as working")
	}
	c.running(10 * time.Second)
	if len(c.failures(at(50))) > 0 || c.failing {
		t.Error("a working child is still a problem")
	}
	c.add(at(60), "it failed")
	if len(c.failures(at(60))) == 0 {
		t.Error("a child that always fails after a while is no problem")
	}
	if !c.failures(at(60))[0].WithObjects {
		t.Error("a share that brings down a child that used to work is handed on")
	}
	c.running(10 * time.Second)
	if c.add(at(999), "it failed") != firstBackOff {
		t.Error("old failures still count")
	}
}
