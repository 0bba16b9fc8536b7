package check

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/plugin/text"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// gracePeriod is how long a new object may lack its stamps, and how long a deletion may overrun its timeout.
const gracePeriod = 5 * time.Second

// delay is what an object is waiting for.
type delay int

const (
	notDelayed delay = iota
	waitsForStamp
	waitsForDrain
	waitsForFinalizer
)

func delayOf(rules *stamp.Rules, result scan.Result, now time.Time) delay {
	obj := result.Object
	switch {
	case isOverdue(rules, obj, now):
		return waitsForFinalizer
	case obj.Carries(result.Desired):
		return notDelayed
	case rules.DrainRequested(obj.Labels):
		return waitsForDrain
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
	// names has the names of the delayed objects, indexed by delay.
	names [waitsForFinalizer + 1][]string
}

// add records an object. It counts as delayed only if the previous scan, if any, also found it delayed.
func (s *objectScan) add(result scan.Result, previous *objectScan, now time.Time) {
	if result.Goal.InScope {
		s.inScope++
	}
	d := delayOf(s.rules, result, now)
	if d == notDelayed || (len(s.problems) > 0 && d != waitsForFinalizer) || (previous != nil && !previous.delayed.Has(result.Object.UID)) {
		return
	}
	s.delayed.Insert(result.Object.UID)
	s.names[d] = append(s.names[d], scan.Name(result.Object))
}

func (s *objectScan) findings() (findings []Finding) {
	const question = "whether objects are stuck"
	report := func(d delay, what, nextStep string) {
		if names := s.names[d]; len(names) > 0 {
			findings = append(findings, problemf(objects, nextStep, "%s %s: %s", text.Count(len(names), "object"), what, text.Enumerate(names, namesInMessage)))
		}
	}
	report(waitsForStamp, "with stamps missing or out of date", "Fix any problem above first. kubectl signet explain TYPE/NAME says what each waits for.")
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
		return append(findings, couldNotTell(objects, Unknown, question, s.problems[0].Error(), "Fix that, and run this again."))
	case len(findings) > 0:
		return findings
	case s.namespace != "":
		return []Finding{okf(objects, "%s in scope in namespace %s, and none is stuck", text.Count(s.inScope, "object"), s.namespace)}
	default:
		return []Finding{okf(objects, "%s in scope, and none is stuck", text.Count(s.inScope, "object"))}
	}
}
