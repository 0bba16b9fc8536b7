package progress

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/text"
)

// Pipeline is what the condition depends on besides a Summary.
type Pipeline struct {
	// Suspended is whether the Ring is not ready, and Leaving whether it has resources that are leaving.
	Suspended, Leaving bool
	// Patched counts the writes of the current sweep.
	Patched int64
	// WasBusy makes objects count that have not waited long, such as those that a sweep has just queued.
	WasBusy bool
}

// Condition returns the text of the Backfilled condition.
func (s Summary) Condition(p Pipeline) (reason, message string) {
	reason, message = s.mostUrgent(p)
	return reason, message + s.describeCuts()
}

func (s Summary) mostUrgent(p Pipeline) (reason, message string) {
	waits := s.describeWaits()
	switch {
	case p.Suspended:
		return v1alpha1.ReasonSuspended, "The Ring is not ready, so stamps stay as they are"
	case len(s.faults) > 0:
		return v1alpha1.ReasonFailing, text.EnumerateClauses(s.faults, namesInMessage)
	case s.failing.count > 0:
		return v1alpha1.ReasonFailing,
			fmt.Sprintf("%s be patched: %s", counted(s.failing.count, "cannot", "cannot"), s.failing.enumerate(": "))
	case s.MembersFailing.Count > 0:
		return v1alpha1.ReasonFailing,
			"Some objects cannot be reported on or let go, often because of an admission policy or a missing right: " +
				s.MembersFailing.String()
	case s.Contested.Count > 0:
		return v1alpha1.ReasonContested,
			fmt.Sprintf("Another writer keeps undoing Signet's writes, so they are made ever less often: %s. "+
				"Stop that writer, take the objects out of the Ring, or for status.conditions set reportWith: Events", s.Contested)
	case s.Swept.From.IsZero() || (s.Sweeping && p.Patched > 0) || p.Leaving:
		return v1alpha1.ReasonInProgress,
			fmt.Sprintf("Looked at %d objects and patched %d so far; %d are waiting", s.checked, p.Patched, s.Waiting)
	case waits != "":
		return v1alpha1.ReasonWaitingForDrain, waits
	case s.late+s.ordered > 0 || (s.Waiting > s.held.count && p.WasBusy):
		return v1alpha1.ReasonInProgress, counted(s.Waiting, "is waiting", "are waiting")
	case s.held.count > 0:
		return v1alpha1.ReasonHeldBack, fmt.Sprintf("%s not patched, because more than the stamps would change: %s. %s",
			counted(s.held.count, "is", "are"), s.held.enumerate(": "), strings.Join(sets.List(s.waysOn), ". "))
	case s.outOfReach.count > 0:
		return v1alpha1.ReasonUpToDate,
			fmt.Sprintf("%s left out, in namespaces that the platform has taken out of the webhook and where it refuses "+
				"patches: %s",
				counted(s.outOfReach.count, "is", "are"), s.outOfReach.enumerate(""))
	default:
		return v1alpha1.ReasonUpToDate, "No object is waiting for a stamp"
	}
}

// describeWaits says what moves wait for, or nothing if none does.
func (s Summary) describeWaits() string {
	var parts []string
	if s.draining.count > 0 {
		parts = append(parts, fmt.Sprintf("%s to let go: %s",
			counted(s.draining.count, "waits for its holder", "wait for their holder"), s.draining.enumerate(" ")))
	}
	if s.busy.count > 0 {
		parts = append(parts, fmt.Sprintf("%s to finish: %s",
			counted(s.busy.count, "waits for its shard", "wait for their shard"), s.busy.enumerate(" ")))
	}
	if s.ordered > 0 && len(s.awaited) > 0 {
		parts = append(parts, fmt.Sprintf("%s for others to move first: %s", counted(s.ordered, "waits", "wait"),
			text.EnumerateClauses(s.awaited, namesInMessage)))
	}
	return strings.Join(parts, ". ")
}

// describeCuts returns a sentence to add to a message, or nothing if no cycle is cut.
func (s Summary) describeCuts() string {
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
