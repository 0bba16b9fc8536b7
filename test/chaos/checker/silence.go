package checker

import (
	"fmt"
	"slices"
	"time"

	"github.com/signet-k8s/signet/test/chaos/history"
)

const (
	// longestSilence is how long an object may go unserved under a green Ring.
	longestSilence = 30 * time.Second
	// lagAllowance comes on top when an API server lags, which only the end of a watch can show.
	lagAllowance = time.Minute
	// longestGap is the most time between two observations that still says what held between them.
	longestGap = 5 * time.Second
)

// Unserved describes each object that waits for a member. The description changes when a member
// makes headway, so an object that is edited all the time does not pass for one that is stuck.
func (r Ring) Unserved() []string {
	var unserved []string
	for i, obj := range slices.Concat(r.Roots, r.Dependents) {
		root, reconciled := i < len(r.Roots), obj.Annotations[history.AnnotationReconciled]
		switch {
		case !root && obj.Labels[history.LabelOwner] == "":
		case obj.DeletionTimestamp != nil:
			unserved = append(unserved, obj.Name+", which is being deleted")
		case !r.Builtin && reconciled != obj.Annotations[history.AnnotationEdit]:
			unserved = append(unserved, fmt.Sprintf("%s, reconciled to edit %q", obj.Name, reconciled))
		case root:
			var stale Verdict
			r.checkCondition(obj, &stale)
			if len(stale) > 0 {
				unserved = append(unserved, fmt.Sprintf("%s, with conditions %v", obj.Name, obj.Status.Conditions))
			}
		}
	}
	return unserved
}

// checkSilence adds up the green time of each wait, so that a Ring which is briefly not green for
// some other reason does not excuse it.
func checkSilence(records []history.Record, verdict *Verdict) {
	previous, waits := map[string]history.Record{}, map[string]map[string]time.Duration{}
	lags := ofType(records, history.Lagged)
	for _, r := range ofType(records, history.Observed) {
		lagging := slices.ContainsFunc(lags, func(lag history.Record) bool {
			return lag.Name == r.Name && lag.At.Before(r.At) && r.At.Sub(lag.At) <= lagAllowance
		})
		var green time.Duration
		if last := previous[r.Name]; last.Green && r.Green && !lagging && r.At.Sub(last.At) <= longestGap {
			green = r.At.Sub(last.At)
		}
		next := make(map[string]time.Duration, len(r.Unserved))
		for _, obj := range r.Unserved {
			before, waiting := waits[r.Name][obj]
			next[obj] = before
			if waiting {
				next[obj] += green
			}
			if before < longestSilence && next[obj] >= longestSilence {
				verdict.add(NeverSilent, "by %s, Ring %s was green for %s with no member serving %s", clock(r.At), r.Name,
					longestSilence, obj)
			}
		}
		previous[r.Name], waits[r.Name] = r, next
	}
}
