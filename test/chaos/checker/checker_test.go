package checker

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/test/chaos/history"
)

type records = []history.Record

func at(second float64) time.Time {
	return time.Unix(1_000_000, 0).Add(time.Duration(second * float64(time.Second)))
}

// worked is a process's one piece of work on the one object. It never ends if to is zero.
func worked(process string, from, to float64) records {
	rs := records{{Type: history.Began, Process: process, Object: "x", At: at(from)}}
	if to > 0 {
		rs = append(rs, history.Record{Type: history.Ended, Process: process, Object: "x", At: at(to)})
	}
	return rs
}

func span(t history.Type, process string, from, to float64, err string) records {
	return records{{Type: t, Process: process, Since: at(from), At: at(to), Error: err}}
}

func requireOnly(t *testing.T, verdict Verdict, want Rule) {
	t.Helper()
	other := func(v Violation) bool { return v.Rule != want }
	if (want != "") != verdict.Breaks(want) || slices.ContainsFunc(verdict, other) {
		t.Errorf("want only %q to be broken, but got %s", want, verdict)
	}
}

func TestHistory(t *testing.T) {
	overlap := slices.Concat(worked("a", 1, 9), worked("b", 5, 6))
	paused := slices.Concat(overlap, span(history.Paused, "a", 2, 8, ""))
	outage := span(history.Outage, "", 2, 4, "")
	for name, c := range map[string]struct {
		parts []records
		want  Rule
	}{
		"one after the other": {[]records{worked("a", 1, 2), worked("b", 2, 3)}, ""},
		"overlap":             {[]records{overlap}, OneWorker},
		"after a kill": {
			[]records{worked("a", 1, 0), span(history.Exited, "a", 0, 2, ""), worked("b", 3, 4)}, "",
		},
		"work that never ends":              {[]records{worked("a", 1, 0), worked("b", 3, 4)}, OneWorker},
		"paused":                            {[]records{paused}, ""},
		"paused, with a refused write":      {[]records{paused, span(history.Wrote, "a", 8.1, 8.2, "fenced")}, ""},
		"paused, with an accepted write":    {[]records{paused, span(history.Wrote, "a", 8.1, 8.2, "")}, Fenced},
		"paused, with a write already sent": {[]records{paused, span(history.Wrote, "a", 1.9, 8.2, "")}, ""},
		"paused only after the overlap":     {[]records{overlap, span(history.Paused, "a", 7, 8, "")}, OneWorker},
		"paused long before the work":       {[]records{overlap, span(history.Paused, "a", -5, 0, "")}, OneWorker},
		"the newcomer paused":               {[]records{overlap, span(history.Paused, "b", 5.1, 5.9, "")}, OneWorker},
		"paused before it could record": {
			[]records{worked("b", 5, 9), span(history.Paused, "a", 2, 8, ""), worked("a", 8.1, 8.2)}, "",
		},
		"a crash":                   {[]records{span(history.Exited, "a", 0, 2, "panic: no")}, NoCrash},
		"a failure in an outage":    {[]records{outage, span(history.Request, "", 3, 5, "connection refused")}, ""},
		"a failure after an outage": {[]records{outage, span(history.Request, "", 5, 6, "timeout")}, NeverRefused},
		"a denial in an outage": {
			[]records{outage, span(history.Request, "", 3, 5, "failed calling webhook")}, NeverRefused,
		},
	} {
		t.Run(name, func(t *testing.T) {
			all := slices.Concat(c.parts...)
			slices.SortStableFunc(all, func(a, b history.Record) int { return a.At.Compare(b.At) })
			verdict, _ := History(all)
			requireOnly(t, verdict, c.want)
		})
	}
}

// world is a root and its dependent at rest, and an object that was finalized and has gone.
type world struct {
	ring            Ring
	root, dependent *Object
	records         records
}

func newWorld(builtin bool) *world {
	finalizer := history.Finalizer
	if builtin {
		finalizer = "r.signet.dev/finalizer"
	}
	object := func(name, label, value string) []Object {
		return []Object{{ObjectMeta: metav1.ObjectMeta{
			Name: name, Finalizers: []string{finalizer},
			// SHA-256("abc") begins ba7816bf8f01cfea, which is 0xea modulo 256.
			Labels:      map[string]string{label: value, "r.signet.dev/partition": "234"},
			Annotations: map[string]string{history.AnnotationEdit: "2", history.AnnotationReconciled: "2"},
		}}}
	}
	w := &world{ring: Ring{
		Name: "r", Builtin: builtin, Partitions: 256, KeyLabel: "key", RootKind: "/ConfigMap",
		Roots: object("root", "key", "abc"), Dependents: object("dependent", history.LabelOwner, "root"),
	}}
	w.root, w.dependent = &w.ring.Roots[0], &w.ring.Dependents[0]
	w.root.UID, w.dependent.UID = "root", "dependent"
	w.root.ResourceVersion, w.ring.Unedited = "7", map[string]string{"root": "7"}
	w.root.Status.Conditions = []metav1.Condition{
		{Type: "r.signet.dev/Reconciled", Status: "True", Message: "In partition 234, with 1 dependent: Secret/dependent"},
	}
	w.dependent.OwnerReferences = []metav1.OwnerReference{{UID: "root"}}
	w.records = records{
		{Type: history.Intended, Object: "root", Fate: history.Stays, Edit: "2"},
		{Type: history.Intended, Object: "dependent", Fate: history.Stays, Edit: "2"},
		{Type: history.Intended, Object: "gone", Fate: history.Goes, Held: true},
		{Type: history.Finalized, Object: "gone"},
	}
	return w
}

func TestAtRest(t *testing.T) {
	for name, c := range map[string]struct {
		builtin bool
		change  func(*world)
		want    Rule
	}{
		"all well":             {false, func(*world) {}, ""},
		"all well, built in":   {true, func(*world) {}, ""},
		"a new key":            {false, func(w *world) { w.root.Labels["key"] = "other" }, Stamped},
		"apart from its owner": {false, func(w *world) { w.dependent.Labels["r.signet.dev/partition"] = "1" }, Stamped},
		"still draining":       {false, func(w *world) { w.root.Labels["r.signet.dev/drain"] = "released" }, Stamped},
		"no finalizer":         {true, func(w *world) { w.root.Finalizers = nil }, Stamped},
		"no reference":         {false, func(w *world) { w.dependent.OwnerReferences = nil }, Stamped},
		"a former owner":       {false, func(w *world) { w.dependent.Labels["r.signet.dev/owner"] = "former" }, Stamped},
		"a stamped bystander":  {false, func(w *world) { delete(w.dependent.Labels, history.LabelOwner) }, Stamped},
		"rewritten":            {false, func(w *world) { w.root.ResourceVersion = "8" }, NotRewritten},
		"an edit behind": {
			false, func(w *world) { w.root.Annotations[history.AnnotationReconciled] = "1" }, Reconciled,
		},
		"a stale condition": {
			true, func(w *world) { w.root.Status.Conditions[0].Message = "In partition 234, with 0 dependents" }, Reconciled,
		},
		"a lost edit":           {false, func(w *world) { w.records[0].Edit = "3" }, Kept},
		"wrongly gone":          {false, func(w *world) { w.ring.Dependents = nil }, Kept},
		"wrongly being deleted": {false, func(w *world) { w.dependent.DeletionTimestamp = &metav1.Time{} }, Kept},
		"free to go":            {false, func(w *world) { w.records[1].Fate, w.ring.Dependents = history.Either, nil }, ""},
		"left behind":           {false, func(w *world) { w.records[1].Fate = history.Goes }, Gone},
		"left by its owner":     {false, func(w *world) { w.records[1].Fate = history.Follows }, Gone},
		"left with its reference by a deleted Ring": {false, func(w *world) {
			w.records[1].Fate = history.Follows
			w.records = append(w.records, history.Record{Type: history.Replaced, Name: w.dependent.Namespace, At: time.Now()})
		}, Gone},
		"never finalized": {false, func(w *world) { w.records = w.records[:3] }, Finalized},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.builtin)
			c.change(w)
			requireOnly(t, AtRest(w.records, []Ring{w.ring}), c.want)
		})
	}
}
