package checker

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// runsAfterPause is how long a launcher's child may run once its whole container has woken.
const runsAfterPause = time.Second

// child is one run of a launcher's child.
type child struct {
	history.Record // its start
	// end is the time of its last record. Only the launcher sees it exit, and the checker does not take the launcher's
	// word.
	end time.Time
	// pauses are those of its whole container.
	pauses []history.Record
}

// childrenOf returns the children by the names of their processes.
func childrenOf(records []history.Record) map[string]*child {
	children, pauses := map[string]*child{}, map[string][]history.Record{}
	for _, r := range ofType(records, history.Paused) {
		pauses[r.Process] = append(pauses[r.Process], r)
	}
	for _, r := range records {
		if r.Type == history.Launched {
			children[r.Process] = &child{Record: r, pauses: pauses[r.Name]}
		}
		if c := children[r.Process]; c != nil {
			c.end = r.At
		}
	}
	return children
}

// pausedThroughout reports whether one pause, and the moment after it, covers all of that time.
func (c *child) pausedThroughout(from, to time.Time) bool {
	return slices.ContainsFunc(c.pauses, func(pause history.Record) bool {
		return pause.Since.Before(from) && to.Before(pause.At.Add(runsAfterPause))
	})
}

// partitions is empty unless the selector lists some.
func (c *child) partitions() sets.Set[string] {
	requirements, _ := labels.ParseToRequirements(c.Detail)
	for _, r := range requirements {
		if strings.HasSuffix(r.Key(), ".signet.dev/partition") && r.Operator() == selection.In {
			return sets.New(r.ValuesUnsorted()...)
		}
	}
	return nil
}

// checkSelectors relies on all launchers being in one Ring. A child that has no selector is judged by its work alone.
func checkSelectors(records []history.Record, children map[string]*child, verdict *Verdict, coverage *Coverage) {
	var running []*child
	overtaken := sets.New[*child]()
	for _, r := range ofType(records, history.Launched) {
		second := children[r.Process]
		if second.Detail != "" && second.partitions().Len() == 0 {
			verdict.add(OneChild, "%s has the selector %q, which lists no partitions", second.Process, second.Detail)
		}
		running = slices.DeleteFunc(running, func(c *child) bool { return !second.At.Before(c.end) })
		for _, first := range running {
			shared, until := first.partitions().Intersection(second.partitions()), earlier(first.end, second.end)
			switch {
			case shared.Len() == 0:
			case first.pausedThroughout(second.At, until):
				overtaken.Insert(first)
			default:
				verdict.add(OneChild, "%s started on partitions %v at %s, which %s had from %s to %s",
					second.Process, sets.List(shared), clock(second.At), first.Process, clock(first.At), clock(first.end))
			}
		}
		running = append(running, second)
	}
	coverage.Children, coverage.PausedChildren = len(children), overtaken.Len()
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
