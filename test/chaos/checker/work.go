package checker

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// waking is how long after a pause a process may take to record work that it was let into before it.
const waking = 500 * time.Millisecond

// Coverage says how much a history put to the test.
type Coverage struct {
	// Works counts calls of an actuator, and Handovers those that followed another process's on one object.
	Works, Handovers int
	// PausedWorks were overtaken by another member while their process was paused. They then tried
	// LateWrites writes.
	PausedWorks, LateWrites int
	// Children counts the runs of launchers' children. PausedChildren were overtaken while their container was paused.
	Children, PausedChildren int
	// ChildWorks and ChildHandovers are counted apart from Works and Handovers.
	ChildWorks, ChildHandovers int
	// Forgotten counts the handovers from a child that went on running.
	Forgotten int
}

// work is one call of an actuator.
type work struct {
	history.Record           // its beginning
	end            time.Time // or its process's; zero while it runs
	writes         []history.Record
}

func checkWork(records []history.Record, children map[string]*child, verdict *Verdict) Coverage {
	var coverage Coverage
	pauses := ofType(records, history.Paused)
	for _, works := range worksByObject(records, children) {
		overtaken := map[*work]bool{}
		for i, first := range works {
			coverage.count(works[:i], first, children)
			for _, second := range works[i+1:] {
				if !first.end.IsZero() && !second.At.Before(first.end) {
					break
				}
				until := earlier(first.end, second.end)
				if a, b := children[first.Process], children[second.Process]; a != nil && b != nil && a != b &&
					(a.pausedThroughout(second.At, until) || b.pausedThroughout(second.At, until)) {
					continue
				}
				stale := first
				if !sleptThrough(first, second, pauses) {
					stale = second
					if !sleptThrough(second, first, pauses) {
						verdict.add(OneWorker, "%s began on %s at %s, which %s had from %s to %s",
							second.Process, first.Name, clock(second.At), first.Process, clock(first.At), clock(first.end))
						continue
					}
				}
				if !overtaken[stale] {
					overtaken[stale] = true
					coverage.PausedWorks++
					coverage.LateWrites += checkLateWrites(stale, second.At, verdict)
				}
			}
		}
	}
	return coverage
}

// count adds a work, given the earlier ones on its object. A launcher that restarts its child makes no handover.
func (c *Coverage) count(before []*work, w *work, children map[string]*child) {
	member := func(w *work) string {
		if child := children[w.Process]; child != nil {
			return child.Name
		}
		return w.Process
	}
	works, handovers := &c.Works, &c.Handovers
	if children[w.Process] != nil {
		works, handovers = &c.ChildWorks, &c.ChildHandovers
	}
	*works++
	if len(before) == 0 || member(before[len(before)-1]) == member(w) {
		return
	}
	*handovers++
	if last := children[before[len(before)-1].Process]; last != nil && last.end.After(w.At) {
		c.Forgotten++
	}
}

// sleptThrough reports whether a pause caught w, and other began only after that.
func sleptThrough(w, other *work, pauses []history.Record) bool {
	return slices.ContainsFunc(pauses, func(pause history.Record) bool {
		return pause.Process == w.Process && pause.Since.Before(other.At) && other.Process != w.Process &&
			w.At.Before(pause.At.Add(waking)) && (w.end.IsZero() || pause.Since.Before(w.end))
	})
}

// checkLateWrites counts the writes sent since the work was overtaken. One sent earlier is not fenced.
func checkLateWrites(stale *work, overtaken time.Time, verdict *Verdict) (late int) {
	for _, write := range stale.writes {
		if write.Since.Before(overtaken) {
			continue
		}
		late++
		if write.Error == "" {
			verdict.add(Fenced, "%s wrote %s at %s, which another member had since %s", stale.Process, stale.Name,
				clock(write.Since), clock(overtaken))
		}
	}
	return late
}

// worksByObject returns each object's works in the order in which they began.
func worksByObject(records []history.Record, children map[string]*child) map[types.UID][]*work {
	byObject := map[types.UID][]*work{}
	running := map[string]map[int64]*work{}
	for _, r := range records {
		switch r.Type {
		case history.Began:
			w := &work{Record: r}
			if c := children[r.Process]; c != nil {
				w.end = c.end
			}
			if running[r.Process] == nil {
				running[r.Process] = map[int64]*work{}
			}
			running[r.Process][r.Work] = w
			byObject[r.Object] = append(byObject[r.Object], w)
		case history.Wrote:
			w := running[r.Process][r.Work]
			w.writes = append(w.writes, r)
		case history.Ended:
			running[r.Process][r.Work].end = r.At
			delete(running[r.Process], r.Work)
		case history.Exited:
			for _, w := range running[r.Process] {
				w.end = r.At
			}
		}
	}
	return byObject
}
