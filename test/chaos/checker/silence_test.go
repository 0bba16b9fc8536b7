package checker

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// observed has a record for each second from one to the other.
func observed(ring string, from, to float64, green bool, unserved ...string) (rs records) {
	for second := from; second <= to; second++ {
		rs = append(rs, history.Record{Type: history.Observed, Name: ring, At: at(second), Green: green, Unserved: unserved})
	}
	return rs
}

func TestSilence(t *testing.T) {
	for name, c := range map[string]struct {
		parts []records
		want  Rule
	}{
		"stuck and green":    {[]records{observed("r", 0, 30, true, "x")}, NeverSilent},
		"served in time":     {[]records{observed("r", 0, 29, true, "x"), observed("r", 30, 60, true)}, ""},
		"stuck and reported": {[]records{observed("r", 0, 10, true, "x"), observed("r", 11, 90, false, "x")}, ""},
		"briefly not green": {
			[]records{observed("r", 0, 20, true, "x"), observed("r", 21, 22, false, "x"), observed("r", 23, 40, true, "x")},
			NeverSilent,
		},
		"two waits": {
			[]records{observed("r", 0, 20, true, "x"), observed("r", 21, 21, true), observed("r", 22, 42, true, "x")}, "",
		},
		"not observed":          {[]records{observed("r", 0, 5, true, "x"), observed("r", 60, 65, true, "x")}, ""},
		"another Ring reported": {[]records{observed("r", 0, 30, true, "x"), observed("other", 0.5, 30, false)}, NeverSilent},
	} {
		t.Run(name, func(t *testing.T) {
			all := slices.Concat(c.parts...)
			slices.SortStableFunc(all, func(a, b history.Record) int { return a.At.Compare(b.At) })
			verdict, _ := History(all)
			requireOnly(t, verdict, c.want)
		})
	}
}

func TestUnserved(t *testing.T) {
	for name, c := range map[string]struct {
		builtin bool
		change  func(*world)
		want    int
	}{
		"all well":           {false, func(*world) {}, 0},
		"all well, built in": {true, func(*world) {}, 0},
		"an edit behind":     {false, func(w *world) { w.dependent.Annotations[history.AnnotationEdit] = "3" }, 1},
		"a bystander": {
			false, func(w *world) { w.dependent.Labels, w.dependent.Annotations[history.AnnotationEdit] = nil, "3" }, 0,
		},
		"being deleted": {true, func(w *world) { w.dependent.DeletionTimestamp = &metav1.Time{} }, 1},
		"no condition":  {true, func(w *world) { w.root.Status.Conditions = nil }, 1},
	} {
		w := newWorld(c.builtin)
		c.change(w)
		if len(w.ring.Unserved()) != c.want {
			t.Errorf("%s: got %q, want %d", name, w.ring.Unserved(), c.want)
		}
	}
}
