package adopter

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/test/testbed"
)

// pass is one call of Reconcile.
type pass struct {
	replica    int
	site       string
	start, end time.Time
}

// passes reads the replicas' logs, and returns the passes that have ended, by their start.
func (s sites) passes(replicas []*testbed.Process) (all []pass) {
	for i, replica := range replicas {
		started := map[string]time.Time{}
		for line := range strings.Lines(replica.Log()) {
			var entry struct {
				TS                                time.Time
				Msg, Namespace, Name, ReconcileID string
			}
			if json.Unmarshal([]byte(line), &entry) != nil || entry.Namespace != s.Name {
				continue
			}
			switch entry.Msg {
			case "Checking builds":
				started[entry.ReconcileID] = entry.TS
			case "Checked builds":
				all = append(all, pass{replica: i, site: entry.Name, start: started[entry.ReconcileID], end: entry.TS})
			}
		}
	}
	slices.SortFunc(all, func(a, b pass) int { return a.start.Compare(b.start) })
	return all
}

// oneWorkerEach checks that no two passes over a Website overlap. It also returns how often a
// Website passed to another replica, and the longest that a busy one went without a worker.
func oneWorkerEach(passes []pass) (moves int, longestWait time.Duration, err error) {
	last := map[string]pass{}
	for _, next := range passes {
		if previous, ok := last[next.site]; ok {
			wait := next.start.Sub(previous.end)
			if wait < 0 {
				return 0, 0, fmt.Errorf("%s had two workers: replica %d started at %s, %s before replica %d ended",
					next.site, next.replica, next.start.Format(time.StampMilli), -wait, previous.replica)
			}
			if previous.replica != next.replica {
				moves++
			}
			if strings.HasPrefix(next.site, "busy-") {
				longestWait = max(longestWait, wait)
			}
		}
		last[next.site] = next
	}
	return moves, longestWait, nil
}

// awaitWorkers waits until exactly n replicas have made the last passes, and all earlier edits are served.
func (s sites) awaitWorkers(replicas []*testbed.Process, n int) {
	s.t.Helper()
	// Enough to cover several new Websites, and each busy one several times.
	const recent = 80
	since := time.Now()
	testbed.Eventually(s.t, func() error {
		passes := slices.DeleteFunc(s.passes(replicas), func(p pass) bool { return p.start.Before(since) })
		workers := sets.New[int]()
		for _, p := range passes[max(0, len(passes)-recent):] {
			workers.Insert(p.replica)
		}
		if len(passes) < recent || workers.Len() != n {
			return fmt.Errorf("of %d passes, the last were made by replicas %v; want %d replicas", len(passes),
				sets.List(workers), n)
		}
		return nil
	})
	testbed.Eventually(s.t, s.served())
}
