// Package checker judges a chaos run by its history and by the cluster at rest. It imports nothing
// of Signet's: names and the hash are written out again from the documentation, so that a mistake
// in the product cannot excuse itself.
package checker

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// Rule is one thing that the checker requires.
type Rule string

// The rules.
const (
	// OneWorker means that no two actuator calls on one object overlap, unless the harness had paused the first.
	OneWorker Rule = "one worker"
	// OneChild means that no partition is in the selectors of two launchers' children that run at once. The exception,
	// here and for OneWorker, is a child whose whole container was paused, until a moment after it woke.
	OneChild Rule = "one child for each partition"
	// OneShare means that no table grants partitions to two processes of one Pod.
	OneShare Rule = "one Pod, one share"
	// Fenced means that no write was accepted that a paused call sent after it was overtaken. The member
	// ignores its cancellation and takes no lock, so only the fence can refuse the write. A launcher's child has no fence.
	Fenced Rule = "late writes are refused"
	// NeverRefused means that no ordinary request of the load failed, except around a restart of the control plane.
	NeverRefused Rule = "no request is refused"
	// NoCrash means that no server or member panicked, and no member ended unasked.
	NoCrash Rule = "no crash"
	// NeverSilent means that no object waits long for a member while every condition of its Ring is true.
	NeverSilent Rule = "never stuck while green"
	// NoFalseAlarm means that nothing is put in quarantine, and no member loses its share for failing reconciles. No
	// fault of the run is one object's or one member's doing.
	NoFalseAlarm Rule = "no false alarm"
	// Reconnects means that a process soon closes a connection on which nothing answers.
	Reconnects Rule = "dead connections are closed"
	// Stamped means that each live object has its partition, finalizer and owner reference, and is not draining.
	Stamped Rule = "stamped"
	// NotRewritten means that an object which nobody edits is never written, whatever happens to its holders.
	NotRewritten Rule = "not rewritten"
	// Reconciled means that a member has answered each object's last edit.
	Reconciled Rule = "reconciled"
	// Finalized means that a member ran Delete for each object that was seen with its finalizer and has gone.
	Finalized Rule = "finalized"
	// Gone means that each deleted object is gone, and so is each dependent that only it owned.
	Gone Rule = "gone"
	// Kept means that every other object is there, with its last edit. The exception is a dependent whose
	// reference had yet to follow its label when that owner was deleted.
	Kept Rule = "kept"
)

// Violation is a breach of a Rule.
type Violation struct {
	Rule   Rule
	Detail string
}

// Verdict is what a check found. It is empty if all is well.
type Verdict []Violation

func (v *Verdict) add(rule Rule, format string, args ...any) {
	*v = append(*v, Violation{rule, fmt.Sprintf(format, args...)})
}

// Breaks reports whether that rule was broken.
func (v Verdict) Breaks(rule Rule) bool {
	return slices.ContainsFunc(v, func(violation Violation) bool { return violation.Rule == rule })
}

// String lists the first few violations of each rule.
func (v Verdict) String() string {
	const perRule = 8
	var text strings.Builder
	fmt.Fprintf(&text, "%d violations", len(v))
	counts := map[Rule]int{}
	for _, violation := range v {
		counts[violation.Rule]++
		if counts[violation.Rule] <= perRule {
			fmt.Fprintf(&text, "\n  %s: %s", violation.Rule, violation.Detail)
		}
	}
	return text.String()
}

// History checks what must hold at every moment. The records are in order of time.
func History(records []history.Record) (Verdict, Coverage) {
	var verdict Verdict
	children := childrenOf(records)
	coverage := checkWork(records, children, &verdict)
	checkSelectors(records, children, &verdict, &coverage)
	checkSilence(records, &verdict)
	checkShares(records, &verdict)
	checkConnections(records, &verdict)
	outages := ofType(records, history.Outage)
	for _, r := range records {
		switch {
		case r.Type == history.Exited && r.Error != "":
			verdict.add(NoCrash, "%s: %s", r.Process, r.Error)
		case r.Type == history.Isolated:
			verdict.add(NoFalseAlarm, "Ring %s at %s: %s", r.Name, clock(r.At), r.Detail)
		case r.Type == history.Request && r.Detail == history.VerbNameOwner && strings.Contains(r.Error, `webhook "guard.`):
		case r.Type == history.Request && r.Error != "":
			// Only the control plane's own absence excuses a failure, and never one that names a webhook.
			during := func(outage history.Record) bool { return outage.Since.Before(r.At) && r.Since.Before(outage.At) }
			if strings.Contains(r.Error, "webhook") || !slices.ContainsFunc(outages, during) {
				verdict.add(NeverRefused, "%s %s at %s: %s", r.Detail, r.Name, clock(r.At), r.Error)
			}
		}
	}
	return verdict, coverage
}

func ofType(records []history.Record, t history.Type) []history.Record {
	var found []history.Record
	for _, r := range records {
		if r.Type == t {
			found = append(found, r)
		}
	}
	return found
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }
