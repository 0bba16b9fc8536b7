package deletion_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) brokerIn(version, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "test.example.com/" + version, "kind": "Broker", "metadata": map[string]any{
			"namespace": s.Name, "name": name,
		},
	}}
}

// broker creates an object with fields that the preferred version lacks.
func (s scope) broker(name string) *unstructured.Unstructured {
	broker := s.brokerIn("v1beta2", name)
	broker.Object["spec"] = map[string]any{"size": "3", "legacy": "keep me"}
	s.Create(broker)
	s.patchStatus(broker, `{"legacy":"and me"}`)
	return broker
}

func (s scope) legacyFields(broker *unstructured.Unstructured) string {
	s.read(broker)
	spec, _, _ := unstructured.NestedString(broker.Object, "spec", "legacy")
	status, _, _ := unstructured.NestedString(broker.Object, "status", "legacy")
	return spec + " " + status
}

func (s scope) message(conditionType, reason string) string {
	s.t.Helper()
	return meta.FindStatusCondition(s.AwaitCondition(conditionType, reason).Status.Conditions, conditionType).Message
}

func TestNoWriteErasesWhatThePreferredVersionLacks(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"preferred": `""`, "pinned": "v1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scope{cluster.NewScope(t), t}
			control := s.broker("control")
			s.Patch(s.brokerIn("v1", "control"), `{"metadata":{"labels":{"a":"b"}}}`)
			testbed.Equal(t, "the fields after a patch in v1", s.legacyFields(control), " ")

			stays, deleted := s.broker("stays"), s.broker("deleted")
			expectWhole := func(after string) {
				t.Helper()
				testbed.Equal(t, "the fields after "+after, s.legacyFields(stays)+", "+s.legacyFields(deleted),
					"keep me and me, keep me and me")
			}
			s.Patch(deleted, `{"metadata":{"finalizers":["`+foreign+`"]}}`)
			s.StartRing(
				`resources: [{group: test.example.com, resource: brokers, finalizer: {}, keyExpression: ` +
					`"object.metadata.labels['key']", version: ` + version + `}]`,
			)
			s.awaitReconciled(stays, "Stamped")
			s.awaitReconciled(deleted, "Stamped")
			expectWhole("the backfill and the condition")

			s.Patch(stays, `{"metadata":{"labels":{"key":"other"}}}`)
			s.AwaitLabel(stays, v1alpha1.PartitionLabel(s.Name),
				fmt.Sprint(v1alpha1.PartitionOf("other", v1alpha1.DefaultPartitions)))
			expectWhole("a drain")

			s.delete(deleted)
			s.awaitFinalizers(deleted, foreign)
			expectWhole("the release of a deletion")

			ring := s.Ring()
			s.delete(ring)
			s.AwaitGone(ring)
			s.awaitUnstamped(stays, deleted)
			expectWhole("the Ring's deletion")
		})
	}
}

func TestAStorageVersionThatIsNotServed(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	s.serveThings("v1 v2")
	old, recent := s.thing("v1", "old"), s.thing("v2", "recent")
	for _, thing := range []*unstructured.Unstructured{old, recent} {
		label("a", "b")(thing) // An object with no fields has no managedFields to tell its version.
		testbed.Eventually(t, func() error { return s.Client.Create(t.Context(), thing) })
	}
	s.serveThings("v2")
	s.StartRing("resources: [{group: $SCOPE.example.com, resource: things}]")

	testbed.Eventually(t, func() error {
		return testbed.Contains(s.message(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered),
			"The storage version of things."+s.group()+" is not served")
	})
	testbed.Must(t, testbed.Contains(s.message(v1alpha1.ConditionBackfilled, v1alpha1.ReasonHeldBack),
		"1 object", "/old: its storage version is not served", "Serve the storage version again"))
	s.awaitPartition(recent)

	s.serveThings("v1 v2")
	s.awaitPartition(old)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
}
