package backfill

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

const namesInMessage = 3

// summary is progress at one moment.
type summary struct {
	sweeping bool
	swept    sweepTimes
	checked  int64
	faults   []string
	// waiting counts all that wait; leaving, those of resources that are leaving.
	waiting, leaving int
	oldest           time.Duration
	// These have waited for longer than a healthy write or drain takes.
	late, ordered           int
	draining, failing, busy sample
	awaited                 []string
	// The backfill leaves these out. Only the held ones count as waiting.
	held, outOfReach sample
	waysOn           sets.Set[string]
	// cut has the objects at which a cycle of owners is cut. They wait for nothing.
	cut sample
	// These include what the Builtin members and the webhook configuration add.
	contested, membersFailing ringstatus.Summary
}

// summarize runs several times a second and holds up the workers, so it does no more than count.
func (p *progress) summarize() summary {
	// The sweep is read before the waiters, so that none that it found is missed.
	now, s := time.Now(), summary{sweeping: p.sweeping.Load(), swept: ptr.Deref(p.swept.Load(), sweepTimes{}), checked: p.checked.Load()}
	s.waysOn = sets.New[string]()
	for _, f := range p.faults.All {
		if f.lasting() {
			s.faults = append(s.faults, f.text)
		}
	}
	slices.Sort(s.faults)
	s.awaited = slices.Compact(slices.Sorted(maps.Values(p.awaited.Select(nil))))
	for id, from := range p.cuts.All {
		s.cut.add(example{id, from})
	}
	for id, w := range p.waiters.All {
		if w.state == outOfReach {
			s.outOfReach.add(example{object: id})
			continue
		}
		s.waiting++
		age := now.Sub(w.since)
		s.oldest = max(s.oldest, age)
		// A label that another writer insists on, or that cannot come off by itself, must not keep a deleted Ring for ever.
		if id.Resource.Leaving && w.state != contested && w.state != held {
			s.leaving++
		}
		switch {
		case w.state == held:
			s.held.add(example{id, w.detail})
			s.waysOn.Insert(w.wayOn)
		case age < patience:
		case w.state == failing:
			s.failing.add(example{id, w.detail})
		case w.state == draining:
			s.draining.add(example{id, w.detail})
		case w.state == busy:
			s.busy.add(example{id, w.detail})
		case w.state == ordered:
			s.ordered++
		default:
			s.late++
		}
	}
	return s
}

// describeWaits says what moves wait for, or nothing if none does.
func (s summary) describeWaits() string {
	var parts []string
	if s.draining.count > 0 {
		parts = append(parts, fmt.Sprintf("%s to let go: %s", counted(s.draining.count, "waits for its holder", "wait for their holder"), s.draining.enumerate(" ")))
	}
	if s.busy.count > 0 {
		parts = append(parts, fmt.Sprintf("%s to finish: %s", counted(s.busy.count, "waits for its shard", "wait for their shard"), s.busy.enumerate(" ")))
	}
	if s.ordered > 0 && len(s.awaited) > 0 {
		parts = append(parts, fmt.Sprintf("%s for others to move first: %s", counted(s.ordered, "waits", "wait"), text.EnumerateClauses(s.awaited, namesInMessage)))
	}
	return strings.Join(parts, ". ")
}

// describeCuts returns a sentence to add to a message, or nothing if no cycle is cut.
func (s summary) describeCuts() string {
	if s.cut.count == 0 {
		return ""
	}
	return fmt.Sprintf(". %s, to cut a cycle of owners: %s",
		counted(s.cut.count, "is treated as a root", "are treated as roots"), s.cut.enumerate(" does not follow "))
}

// counted returns a number of objects with the words that agree with it.
func counted(objects int, one, many string) string {
	if objects == 1 {
		return "1 object " + one
	}
	return fmt.Sprintf("%d objects %s", objects, many)
}

// sample counts objects and keeps the first few by name, so that a message changes only when they do.
type sample struct {
	count int
	first []example
}

type example struct {
	object stamp.ID
	detail string
}

func (s *sample) add(e example) {
	s.count++
	if at, _ := slices.BinarySearchFunc(s.first, e.object, byName); at < namesInMessage {
		s.first = slices.Insert(s.first[:min(len(s.first), namesInMessage-1)], at, e)
	}
}

func byName(e example, id stamp.ID) int {
	return cmp.Or(strings.Compare(e.object.Resource.Kind, id.Resource.Kind),
		strings.Compare(e.object.Namespace, id.Namespace), strings.Compare(e.object.Name, id.Name))
}

// enumerate returns the sample as text. separator comes between a name and its detail.
func (s *sample) enumerate(separator string) string {
	var items []string
	for _, e := range s.first {
		items = append(items, e.object.String()+separator+e.detail)
	}
	return ringstatus.Summary{Count: s.count, First: items}.String()
}
