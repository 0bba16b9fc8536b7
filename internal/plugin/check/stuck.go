package check

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/plugin/text"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const (
	namesInMessage = 5
	// grace is what a new object gets for its stamps, and a deletion beyond its timeout.
	grace = 5 * time.Second
)

// delay is what an object is waiting for.
type delay int

const (
	notDelayed delay = iota
	forStamp
	forDrain
	forFinalizer
)

func delayOf(rules *stamp.Rules, f scan.Result, now time.Time) delay {
	obj := f.Object
	switch {
	case isOverdue(rules, obj, now):
		return forFinalizer
	case obj.Carries(f.Desired):
		return notDelayed
	case rules.DrainRequested(obj.Labels):
		return forDrain
	case now.Sub(obj.CreationTimestamp.Time) < grace:
		return notDelayed
	default:
		return forStamp
	}
}

// isOverdue reports whether the Ring's finalizer holds a deleted object past its timeout.
func isOverdue(rules *stamp.Rules, obj *stamp.Object, now time.Time) bool {
	res := obj.Resource
	if !obj.Deleting() || !slices.Contains(obj.Finalizers, res.Finalizer) {
		return false
	}
	// A controller holds a paused object for as long as it is paused. Signet's own timeout runs on.
	if !rules.Members.ServerReconciles && lifecycle.IsPaused(obj) {
		return false
	}
	return now.Sub(res.DeletionDeadline(&obj.ObjectMeta)) > grace
}

// tally is the outcome of one pass over a Ring's objects.
type tally struct {
	// namespace is the one that was searched; empty for all.
	namespace string
	rules     *stamp.Rules
	// rulesErr is why the rules lack a part. Their goals are then not the Ring's.
	rulesErr error
	// listErr is why the pass was cut short.
	listErr error

	inScope int
	delayed map[types.UID]bool
	byDelay map[delay]sample
}

func newTally(rules *stamp.Rules, namespace string) *tally {
	return &tally{namespace: namespace, rules: rules, delayed: map[types.UID]bool{}, byDelay: map[delay]sample{}}
}

type sample struct {
	count int
	first []string
}

func (s sample) String() string {
	names := strings.Join(s.first, ", ")
	if rest := s.count - len(s.first); rest > 0 {
		return fmt.Sprintf("%s and %d more", names, rest)
	}
	return names
}

// add counts an object as delayed only if the pass before, if there was one, did too.
func (t *tally) add(f scan.Result, before *tally, now time.Time) {
	if f.Goal.InScope {
		t.inScope++
	}
	d := delayOf(t.rules, f, now)
	if d == notDelayed || (t.rulesErr != nil && d != forFinalizer) || (before != nil && !before.delayed[f.Object.UID]) {
		return
	}
	t.delayed[f.Object.UID] = true
	s := t.byDelay[d]
	if s.count++; s.count <= namesInMessage {
		s.first = append(s.first, scan.Name(f.Object))
	}
	t.byDelay[d] = s
}

func (t *tally) judge() (findings []Finding) {
	const question = "whether objects are stuck"
	report := func(d delay, what, nextStep string) {
		if s := t.byDelay[d]; s.count > 0 {
			findings = append(findings, problemf(objects, nextStep, "%s %s: %s", text.Count(s.count, "object"), what, s))
		}
	}
	report(forStamp, "with stamps missing or out of date", "Fix any problem above first. kubectl signet explain TYPE/NAME says what each waits for.")
	report(forDrain, "with a drain that the holder has not answered", drainStep)
	report(forFinalizer, "deleted, and held past the finalizer's timeout", t.finalizerStep())

	switch {
	case t.listErr != nil:
		f := unreadable(objects, question, t.listErr)
		if apierrors.IsForbidden(t.listErr) && t.namespace == "" {
			f.NextStep += " -n searches one namespace."
		}
		return append(findings, f)
	case t.rulesErr != nil:
		return append(findings, couldNotTell(objects, Unknown, question, t.rulesErr.Error(), "Fix that, and run this again."))
	case len(findings) > 0:
		return findings
	case t.namespace != "":
		return []Finding{okf(objects, "%s in scope in namespace %s, and none is stuck", text.Count(t.inScope, "object"), t.namespace)}
	default:
		return []Finding{okf(objects, "%s in scope, and none is stuck", text.Count(t.inScope, "object"))}
	}
}

func (t *tally) finalizerStep() string {
	if t.rules.Members.ServerReconciles {
		return "The server must be running, and no admission policy may refuse the removal of " + v1alpha1.ObjectFinalizer(t.rules.Ring.Name) + "."
	}
	return "The finalizer is your controller's: read the log of the holder, which kubectl signet explain TYPE/NAME names. " +
		"If deletions may take this long, raise finalizer.timeout."
}
