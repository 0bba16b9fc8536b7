package backfill

import (
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

func TestRecentKeepsOnlyTheLatestOfWhatAnEventHasBrought(t *testing.T) {
	base := newDrainFixture(t).obj
	at := func(version string) *stamp.Object {
		obj := *base
		obj.ResourceVersion = version
		return &obj
	}
	r := newRecent()
	for _, step := range []struct {
		name string
		do   func()
		want string
	}{
		{"a write, with no event to follow it up", func() { r.update(at("5")) }, ""},
		{"an event", func() { r.add(at("6")) }, "6"},
		{"a write", func() { r.update(at("10")) }, "10"},
		{"an event from before that write", func() { r.add(at("9")) }, "10"},
		{"a deletion", func() { r.forget(base.ID()) }, ""},
		{"a write that is answered after the deletion", func() { r.update(at("11")) }, ""},
		{"an event", func() { r.add(at("12")) }, "12"},
		{"a gap in the watch", r.reset, ""},
		{"an event", func() { r.add(at("13")) }, "13"},
		{"a version that has no order", func() { r.add(at("x")) }, ""},
	} {
		step.do()
		got := ""
		if obj := r.get(base.ID()); obj != nil {
			got = obj.ResourceVersion
		}
		if got != step.want {
			t.Errorf("after %s: got version %q, want %q", step.name, got, step.want)
		}
	}
}

func TestAnOwnerIsReadBeforeItsDependentsMove(t *testing.T) {
	s := newDrainFixture(t)
	s.obj.Resource.Dependents, s.obj.ResourceVersion = []*stamp.Resource{s.obj.Resource}, "6"
	stale := *s.obj
	stale.ResourceVersion = "5"
	stale.Labels = map[string]string{s.rules.PartitionLabel: "0", s.rules.DrainLabel: v1alpha1.DrainReleased}
	s.worker.recent.add(&stale)
	close(s.deleted)
	s.families.move(t.Context(), stale.Namespace, []*stamp.Object{&stale})
	if s.patches.Load() > 0 || s.gets.Load() != 1 {
		t.Errorf("got %d patches and %d reads of an owner that has gone", s.patches.Load(), s.gets.Load())
	}
}
