package deletion_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) custom(kind, name string, changes ...func(client.Object)) *unstructured.Unstructured {
	return create(s, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "test.example.com/v1", "kind": kind, "metadata": map[string]any{"namespace": s.Name, "name": name},
	}}, changes...)
}

func (s scope) patchStatus(obj client.Object, status string) {
	s.t.Helper()
	testbed.Must(s.t, s.Client.Status().
		Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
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
	s.awaitReconciled(
		a, "with 8 dependents: ConfigMap/c0, ConfigMap/c1, ConfigMap/c2, ConfigMap/c3, ConfigMap/c4 and 3 more",
	)
	s.delete(first)
	s.awaitReconciled(a, "with 7 dependents: ConfigMap/c1,")
}

func TestConditionOrEvent(t *testing.T) {
	s := begin(t, shop+`
- {resource: pods, finalizer: {}}
- {group: policy, resource: poddisruptionbudgets, finalizer: {}}
- {group: batch, resource: jobs, finalizer: {}}
- {group: test.example.com, resource: brokers, finalizer: {}}
- {group: test.example.com, resource: widgets, finalizer: {}}
- {group: test.example.com, resource: gadgets, finalizer: {}}
- {group: test.example.com, resource: pruners, finalizer: {}}
- {group: test.example.com, resource: refusers, finalizer: {}}`)
	withCondition := []client.Object{s.broker("a")}
	withEvents := []client.Object{
		s.custom("Widget", "a"), s.custom("Gadget", "a"), s.custom("Pruner", "a"), s.custom("Refuser", "a"),
		create(s, &corev1.Pod{ObjectMeta: s.Meta("a"), Spec: testbed.Deployment(s.Meta("a")).Spec.Template.Spec}),
		create(s, &policyv1.PodDisruptionBudget{ObjectMeta: s.Meta("a")}),
		// A Job's list of conditions is atomic.
		create(s, &batchv1.Job{ObjectMeta: s.Meta("a"),
			Spec: batchv1.JobSpec{Parallelism: new(int32(0)), Template: corev1.PodTemplateSpec{
				Spec: corev1.PodSpec{
					RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "image"}},
				},
			}}}),
	}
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
		} else {
			testbed.Equal(t, "the condition of a "+reference(obj).Kind, s.condition(obj), "")
		}
		// It is from Kubernetes.
		events := slices.DeleteFunc(s.events(obj), func(e string) bool { return strings.Contains(e, "NoPods") })
		s.read(obj)
		if len(events) != want || obj.GetGeneration() != 1 {
			t.Errorf("%s is at generation %d with the Events %q, want generation 1 and %d Events", reference(obj).Kind,
				obj.GetGeneration(), s.events(obj), want)
		}
		s.delete(obj, client.PropagationPolicy(metav1.DeletePropagationBackground))
	}
	s.AwaitGone(all...)
}

func TestBackOffFromAControllerThatWipesTheCondition(t *testing.T) {
	s := begin(t, shop+"- {group: test.example.com, resource: brokers}")
	broker := s.broker("a")
	s.awaitReconciled(broker, "Stamped")
	wipe := func() { s.patchStatus(broker, `{"conditions":null}`) }

	// The first wipe is repaired at once, the next ones 1 and 2 seconds after the repair before.
	began := time.Now()
	for range 3 {
		wipe()
		s.awaitReconciled(broker, "Stamped")
	}
	if took := time.Since(began); took < 2900*time.Millisecond {
		t.Errorf("three wipes were repaired within %s", took)
	}
	wipe()
	s.Patch(broker, pause)
	s.awaitReconciled(broker, "Paused")
}

func (s scope) awaitConditionTypes(obj *unstructured.Unstructured, types ...string) {
	s.t.Helper()
	s.Await(obj, func() error {
		conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
		var got []string
		for _, condition := range conditions {
			got = append(got, condition.(map[string]any)["type"].(string))
		}
		if !slices.Equal(got, types) {
			return fmt.Errorf("%s has the conditions %q, want %q", obj.GetName(), got, types)
		}
		return nil
	})
}

func TestTheConditionComesAfterTheControllersOwn(t *testing.T) {
	s := begin(t, shop+"- {group: test.example.com, resource: brokers}")
	ours := v1alpha1.ReconciledCondition(s.Name)
	broker := s.broker("a")
	s.awaitConditionTypes(broker, ours)
	conditions, _, _ := unstructured.NestedSlice(broker.Object, "status", "conditions")
	written, err := time.Parse(time.RFC3339, conditions[0].(map[string]any)["lastTransitionTime"].(string))
	testbed.Must(t, err)
	if waited := written.Sub(broker.GetCreationTimestamp().Time); waited < 3*time.Second {
		t.Errorf("the only condition was written %s after the object's creation", waited)
	}

	appendReady := `[{"op":"add","path":"/status/conditions/-","value":{"type":"Ready","status":"True"}}]`
	testbed.Must(t, s.Client.Status().
		Patch(t.Context(), broker, client.RawPatch(types.JSONPatchType, []byte(appendReady))))
	s.awaitConditionTypes(broker, "Ready", ours)
}

func TestReportingWithEvents(t *testing.T) {
	s := begin(t, withServices)
	before := s.service("before", label("app", "missing"))
	s.awaitReconciled(before, "False OwnerNotFound")

	s.EditRing(withServices + "  reportWith: Events")
	s.awaitEvent(before, "Warning OwnerNotFound")
	after := s.service("after", label("app", "missing"))
	s.awaitEvent(after, "Warning OwnerNotFound")
	testbed.Equal(t, "the conditions", s.condition(before)+s.condition(after), "")
}

func TestTwoRingsDoNotFightForTheLastPlace(t *testing.T) {
	s := begin(t, withServices)
	second := s.ParseRing("resources: [{resource: services}]")
	second.Name += "-2"
	s.Create(second)
	defer s.delete(second)
	s.deployment("a")
	service := s.service("a", label("app", "a"))
	s.Await(service, func() error {
		return testbed.Contains(fmt.Sprint(len(service.Status.Conditions), " conditions"), "2 conditions")
	})
	first := service.Status.Conditions[0].Type
	// Each Ring writes its condition again after each of these.
	for _, step := range []struct{ patch, reason string }{{pause, "Paused"}, {resume, "Stamped"}} {
		s.Patch(service, step.patch)
		s.Await(service, func() error {
			testbed.Equal(t, "the first condition", service.Status.Conditions[0].Type, first)
			return testbed.Contains(service.Status.Conditions[0].Reason+service.Status.Conditions[1].Reason,
				step.reason+step.reason)
		})
	}
}
