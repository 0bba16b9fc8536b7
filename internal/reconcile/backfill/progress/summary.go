package progress

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/internal/ring/ringstatus"
)

// Summary is a Record at one moment.
type Summary struct {
	Sweeping bool
	// Swept is the last complete sweep, or zero.
	Swept Sweep
	// Waiting counts all that wait; Leaving, those of resources that are leaving.
	Waiting, Leaving int
	// Oldest is the longest wait so far.
	Oldest time.Duration
	// Contested and MembersFailing are left for the caller to fill in, because other controllers add to them.
	Contested, MembersFailing ringstatus.Summary

	checked int64
	faults  []string
	// These have waited for longer than a healthy write or drain takes.
	late, ordered           int
	draining, failing, busy sample
	awaited                 []string
	// The backfill leaves these out. Only the held ones count as waiting.
	held, outOfReach sample
	waysOn           sets.Set[string]
	// cut has the objects at which a cycle of owners is cut. They wait for nothing.
	cut sample
}

// Failures counts the lists, watches and objects that have been failing for a while.
func (s Summary) Failures() int { return len(s.faults) + s.failing.count + s.MembersFailing.Count }

// Summarize runs several times a second and holds up the workers, so it does no more than count.
func (r *Record) Summarize() Summary {
	now := time.Now()
	// The sweep is read before the waiters, so that none that it found is missed.
	s := Summary{Sweeping: r.sweeping.Load(), Swept: ptr.Deref(r.swept.Load(), Sweep{}), checked: r.checked.Load()}
	s.waysOn = sets.New[string]()
	for _, f := range r.faults.All {
		if f.lasting() {
			s.faults = append(s.faults, f.text)
		}
	}
	slices.Sort(s.faults)
	s.awaited = slices.Compact(slices.Sorted(maps.Values(r.Awaited.Select(nil))))
	for id, from := range r.Cuts.All {
		s.cut.add(example{id, from})
	}
	for id, w := range r.waiters.All {
		if w.State == OutOfReach {
			s.outOfReach.add(example{object: id})
			continue
		}
		s.Waiting++
		age := now.Sub(w.Since)
		s.Oldest = max(s.Oldest, age)
		// A label that another writer insists on, or that cannot come off by itself, must not keep a deleted Ring for ever.
		if id.Resource.Leaving && w.State != Contested && w.State != Held {
			s.Leaving++
		}
		switch {
		case w.State == Held:
			s.held.add(example{id, w.Detail})
			s.waysOn.Insert(w.WayOn)
		case age < Patience:
		case w.State == Failing:
			s.failing.add(example{id, w.Detail})
		case w.State == Draining:
			s.draining.add(example{id, w.Detail})
		case w.State == Busy:
			s.busy.add(example{id, w.Detail})
		case w.State == Ordered:
			s.ordered++
		default:
			s.late++
		}
	}
	return s
}
