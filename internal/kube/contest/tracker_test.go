package contest

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var backoff = Backoff{Free: 2, First: time.Second, Longest: 30 * time.Minute}

func TestRepeatsDoubleToALimitAndEndWithTheFight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, write := NewTracker(backoff), Write{Object: "a", Goal: "stamped"}
		tracker.Record(write)
		for i := range 70 {
			tracker.Record(write)
			wait, contested := tracker.Wait(write)
			if want := min(time.Second<<min(i, 20), 30*time.Minute); wait != want || contested != (i >= 2) {
				t.Fatalf("repeat %d is followed by %s, contested %t; want %s", i+1, wait, contested, want)
			}
			for _, other := range []Write{{"b", "stamped"}, {"a", "moved"}} {
				if wait, contested := tracker.Wait(other); wait > 0 || contested {
					t.Fatalf("%v has to wait too", other)
				}
			}
			time.Sleep(wait)
		}
		time.Sleep(2 * historyTTL)
		tracker.Contests()
		if len(tracker.histories) > 0 {
			t.Error("the write is remembered after a peace")
		}
		if wait, contested := tracker.Wait(write); wait > 0 || contested {
			t.Errorf("after a peace, a write waits %s, contested %t", wait, contested)
		}
	})
}

func TestAnObjectIsListedUntilAWriteHasHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, write := NewTracker(backoff), Write{Object: "Pod a"}
		want := func(when, text string) {
			t.Helper()
			if got := fmt.Sprint(tracker.Contests()); got != text {
				t.Errorf("%s: got %s, want %s", when, got, text)
			}
		}
		for range 10 {
			tracker.Record(write)
		}
		tracker.Report(write, Contest{Field: "status", Writer: "operator"})
		tracker.Report(write, Contest{Field: "status"})
		const listed = "[Pod a, status, by operator]"
		time.Sleep(3 * reportTTL)
		want("while the next write is not due", listed)
		tracker.NoWriteNeeded(write.Object)
		time.Sleep(reportTTL / 2)
		want("just after a write", listed)
		time.Sleep(reportTTL)
		want("once it has held", "[]")
	})
}

func TestWhoIsTheOtherWriter(t *testing.T) {
	entry := func(manager string, age time.Duration, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{
			Manager: manager, Time: &metav1.Time{Time: time.Now().Add(-age)}, FieldsV1: &metav1.FieldsV1{Raw: []byte(fields)},
		}
	}
	entries := []metav1.ManagedFieldsEntry{
		entry("labeller", time.Hour, `{"f:metadata":{"f:labels":{"f:a.example/b":{}}}}`),
		entry("operator", 2*time.Hour, `{"f:status":{"f:conditions":{}}}`),
		entry("self", 0, `{"f:metadata":{"f:finalizers":{}},"f:status":{"f:conditions":{}}}`),
	}
	busy := append([]metav1.ManagedFieldsEntry{entry("busy", time.Second, `{"f:spec":{}}`)}, entries...)
	for _, c := range []struct {
		entries     []metav1.ManagedFieldsEntry
		field, want string
	}{
		{busy, "metadata.labels[a.example/b]", "labeller"},
		{busy, "status.conditions", "operator"},
		{busy, "metadata.finalizers", "perhaps busy"},
		{entries, "metadata.finalizers", ""},
	} {
		if got := OtherWriter(c.entries, "self", c.field); got != c.want {
			t.Errorf("%s: got %q, want %q", c.field, got, c.want)
		}
	}
}
