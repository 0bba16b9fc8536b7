package check

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/internal/plugin/lineage"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// gracePeriod is how long a new object may lack its stamps, and how long a deletion may overrun its timeout.
// It is also the least time for which a move is watched before it is called stuck.
const gracePeriod = 5 * time.Second

// delay is what an object is waiting for.
type delay int

const (
	notDelayed delay = iota
	waitsForStamp
	waitsForDrain
	// waitsForTurn is for an object that keeps its holder until the backfill reaches it.
	waitsForTurn
	waitsForFinalizer
)

func delayOf(rules *stamp.Rules, result scan.Result, now time.Time) delay {
	obj := result.Object
	_, placed := rules.PlaceOf(obj.Labels)
	switch {
	case isOverdue(rules, obj, now):
		return waitsForFinalizer
	case obj.Carries(result.Desired):
		return notDelayed
	case rules.DrainRequested(obj.Labels):
		return waitsForDrain
	case placed:
		return waitsForTurn
	case now.Sub(obj.CreationTimestamp.Time) < gracePeriod:
		return notDelayed
	default:
		return waitsForStamp
	}
}

// isOverdue reports whether the Ring's finalizer holds a deleted object past its timeout.
func isOverdue(rules *stamp.Rules, obj *stamp.Object, now time.Time) bool {
	res := obj.Resource
	if !obj.Deleting() || !slices.Contains(obj.Finalizers, res.Finalizer) {
		return false
	}
	// A controller may keep its finalizer on a paused object indefinitely. Signet's own timeout ignores pausing.
	if !rules.Members.ServerReconciles && lifecycle.IsPaused(obj) {
		return false
	}
	return now.Sub(res.DeletionDeadline(&obj.ObjectMeta)) > gracePeriod
}

// objectScan is the outcome of one scan of a Ring's objects.
type objectScan struct {
	// namespace is the one that was scanned, or empty for all.
	namespace string
	rules     *stamp.Rules
	// problems are the errors of compiling the Ring. With any, the rules may give the wrong stamps.
	problems field.ErrorList
	listErr  error

	inScope int
	delayed sets.Set[types.UID]
	// waiting has the same objects as delayed, in the order of the lists.
	waiting []waiter
	moves   *moves
	// leftOut is about objects that get no stamp. Only the first scan looks for those.
	leftOut []Finding
}

type waiter struct {
	uid   types.UID
	name  string
	delay delay
}

// add records an object. It counts as delayed only if the previous scan, if any, also found it delayed.
func (s *objectScan) add(result scan.Result, previous *objectScan, now time.Time) {
	if result.Goal.InScope {
		s.inScope++
	}
	d := delayOf(s.rules, result, now)
	if d == notDelayed || (len(s.problems) > 0 && d != waitsForFinalizer) ||
		(previous != nil && !previous.delayed.Has(result.Object.UID)) {
		return
	}
	s.delayed.Insert(result.Object.UID)
	s.waiting = append(s.waiting, waiter{result.Object.UID, scan.Name(result.Object), d})
	if d == waitsForDrain || d == waitsForTurn {
		s.moves.byUID[result.Object.UID] = move{stageOf(s.rules, result.Object), s.moves.at}
	}
}

// sort returns the names of the stuck objects by their delay, and counts the moves that are going well.
func (s *objectScan) sort(patience time.Duration) (stuck map[delay][]string, moving int) {
	stuck = map[delay][]string{}
	for _, w := range s.waiting {
		switch one, isMove := s.moves.byUID[w.uid]; {
		case isMove && !s.moves.stuck(one, patience):
			moving++
		case w.delay == waitsForTurn:
			stuck[waitsForStamp] = append(stuck[waitsForStamp], w.name)
		default:
			stuck[w.delay] = append(stuck[w.delay], w.name)
		}
	}
	return stuck, moving
}

// clearsBackfill reports whether the scan shows that an unfinished backfill is going well. A scan of one namespace
// shows that only if it saw a move advance.
func (s *objectScan) clearsBackfill(patience time.Duration) bool {
	stuck, _ := s.sort(patience)
	return s.listErr == nil && len(s.problems) == 0 && len(stuck[waitsForStamp])+len(stuck[waitsForDrain]) == 0 &&
		(s.namespace == "" || s.moves.steps > 0)
}

func (s *objectScan) findings(patience time.Duration) []Finding {
	stuck, moving := s.sort(patience)
	findings := s.stuckFindings(stuck)
	if moving > 0 {
		findings = append(findings, Finding{objects, Note,
			"Objects are being moved or restamped, and the backfill is advancing: " + text.Count(moving, "object") + " to go",
			"None. kubectl signet status " + s.rules.Ring.Name + " --watch shows the progress."})
	}
	return append(findings, s.leftOut...)
}

// leftOutWarnings reports the objects that have no stamp although an owner has one.
func leftOutWarnings(groups []lineage.Group, errs []error) (findings []Finding) {
	for _, group := range groups {
		findings = append(findings, Finding{
			objects, Warning, group.String(), "If a controller is to reconcile them, " + group.Advice + ".",
		})
	}
	for _, err := range errs {
		finding := unreadable(objects, "whether every object with a stamped owner has a stamp", err)
		finding.Result = Warning
		findings = append(findings, finding)
	}
	return findings
}

func (s *objectScan) stuckFindings(stuck map[delay][]string) (findings []Finding) {
	const question = "whether objects are stuck"
	report := func(d delay, what, nextStep string) {
		if names := stuck[d]; len(names) > 0 {
			findings = append(findings, problemf(objects, nextStep, "%s %s: %s", text.Count(len(names), "object"), what,
				text.Enumerate(names, namesInMessage)))
		}
	}
	report(waitsForStamp, "with stamps missing or out of date",
		"Fix any problem above first. kubectl signet explain TYPE/NAME says what each waits for.")
	report(waitsForDrain, "with a drain that the holder has not answered", drainStep)
	report(waitsForFinalizer, "deleted, and held past the finalizer's timeout", finalizerStep(s.rules))

	switch {
	case s.listErr != nil:
		f := unreadable(objects, question, s.listErr)
		if apierrors.IsForbidden(s.listErr) && s.namespace == "" {
			f.NextStep += " -n searches one namespace."
		}
		return append(findings, f)
	case len(s.problems) > 0:
		return append(findings, couldNotTell(objects, Unknown, question, s.problems[0].Error(),
			"Fix that, and run this again."))
	case len(findings) > 0:
		return findings
	case s.namespace != "":
		return []Finding{
			okf(objects, "%s in scope in namespace %s, and none waits for Signet", text.Count(s.inScope, "object"), s.namespace),
		}
	default:
		return []Finding{okf(objects, "%s in scope, and none waits for Signet", text.Count(s.inScope, "object"))}
	}
}
