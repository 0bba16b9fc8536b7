package deletion_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/testbed"
)

func (s scope) custom(kind, name string) *unstructured.Unstructured {
	return create(s, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "test.example.com/v1", "kind": kind, "metadata": map[string]any{"namespace": s.Name, "name": name},
	}})
}

func (s scope) patchStatus(obj client.Object, status string) {
	s.t.Helper()
	testbed.Must(s.t, s.Client.Status().Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

func TestRecordOfDependents(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	s.awaitReconciled(a, "True Stamped: In partition", "with 0 dependents")
	first := s.configMap("c0", label("app", "a"))
	s.awaitReconciled(a, "with 1 dependent: ConfigMap/c0")
	for i := 1; i < 8; i++ {
		s.configMap(fmt.Sprint("c", i), label("app", "a"))
	}
	s.awaitReconciled(a, "with 8 dependents: ConfigMap/c0, ConfigMap/c1, ConfigMap/c2, ConfigMap/c3, ConfigMap/c4 and 3 more")
	s.delete(first)
	s.awaitReconciled(a, "with 7 dependents: ConfigMap/c1,")
}

func TestConditionOrEvent(t *testing.T) {
	s := begin(t, shop+`
- {resource: pods, finalizer: {}}
- {group: test.example.com, resource: widgets, finalizer: {}}
- {group: test.example.com, resource: gadgets, finalizer: {}}
- {group: test.example.com, resource: pruners, finalizer: {}}
- {group: test.example.com, resource: refusers, finalizer: {}}`)
	withCondition := []client.Object{
		s.custom("Widget", "a"),
		create(s, &corev1.Pod{ObjectMeta: s.Meta("a"), Spec: testbed.Deployment(s.Meta("a")).Spec.Template.Spec}),
	}
	withEvents := []client.Object{s.custom("Gadget", "a"), s.custom("Pruner", "a"), s.custom("Refuser", "a")}
	all := slices.Concat(withCondition, withEvents)

	for _, step := range []struct{ patch, reason string }{{"{}", "Stamped"}, {pause, "Paused"}} {
		for _, obj := range all {
			s.Patch(obj, step.patch)
		}
		for _, obj := range withCondition {
			s.awaitReconciled(obj, step.reason)
		}
		for _, obj := range withEvents {
			s.awaitEvent(obj, step.reason)
		}
	}
	for i, obj := range all {
		want := 2
		if i < len(withCondition) {
			want = 0
		}
		if s.read(obj); len(s.events(obj)) != want || obj.GetGeneration() != 1 {
			t.Errorf("%s is at generation %d with the Events %q, want generation 1 and %d Events", reference(obj).Kind, obj.GetGeneration(), s.events(obj), want)
		}
		s.delete(obj)
	}
	s.AwaitGone(all...)
}

func TestBackOffFromAControllerThatWipesTheCondition(t *testing.T) {
	s := begin(t, shop+"- {group: test.example.com, resource: widgets}")
	widget := s.custom("Widget", "a")
	s.awaitReconciled(widget, "Stamped")
	wipe := func() { s.patchStatus(widget, `{"conditions":null}`) }

	// The first wipe is repaired at once, the next ones 1 and 2 seconds after the repair before.
	began := time.Now()
	for range 3 {
		wipe()
		s.awaitReconciled(widget, "Stamped")
	}
	if took := time.Since(began); took < 2900*time.Millisecond {
		t.Errorf("three wipes were repaired within %s", took)
	}
	wipe()
	s.Patch(widget, pause)
	s.awaitReconciled(widget, "Paused")
}
