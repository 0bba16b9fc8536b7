package lifecycle_test

import (
	"crypto/ed25519"
	"crypto/x509/pkix"
	"errors"
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/test/testbed"
)

// kinds can hold conditions, and get that type of patch.
var kinds = map[string]struct {
	make      func(metav1.ObjectMeta) client.Object
	patchType types.PatchType
}{
	"Pod": {func(m metav1.ObjectMeta) client.Object { return pod(m) }, types.StrategicMergePatchType},
	"Deployment": {
		func(m metav1.ObjectMeta) client.Object { return testbed.Deployment(m) }, types.StrategicMergePatchType,
	},
	"HorizontalPodAutoscaler": {func(m metav1.ObjectMeta) client.Object {
		return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: m, Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			MaxReplicas: 1, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{
				APIVersion: "apps/v1", Kind: "Deployment", Name: "a",
			},
		}}
	}, types.StrategicMergePatchType},
	"typed CR":        {func(m metav1.ObjectMeta) client.Object { return entry(m) }, types.MergePatchType},
	"unstructured CR": {func(m metav1.ObjectMeta) client.Object { return custom("Widget", m) }, types.MergePatchType},
}

func forEachKind(
	t *testing.T, test func(t *testing.T, s *testbed.Scope, create func() client.Object, patchType types.PatchType),
) {
	t.Parallel()
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			s := cluster.NewScope(t)
			test(t, s, func() client.Object {
				obj := kind.make(s.Meta("a"))
				s.Create(obj)
				return obj
			}, kind.patchType)
		})
	}
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }

func set(t *testing.T, p *lifecycle.StatusPatcher, obj client.Object, c metav1.Condition) bool {
	t.Helper()
	changed, err := p.SetCondition(t.Context(), obj, c)
	testbed.Must(t, err)
	return changed
}

// expectConditions checks the stored messages by type, and that each condition is whole.
func expectConditions(t *testing.T, obj client.Object, want map[string]string) {
	t.Helper()
	kind, err := cluster.Client.GroupVersionKindFor(obj)
	testbed.Must(t, err)
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(kind)
	testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), stored))
	conditions, _, err := unstructured.NestedSlice(stored.Object, "status", "conditions")
	testbed.Must(t, err)
	got := map[string]string{}
	for _, item := range conditions {
		if c := item.(map[string]any); c["status"] == "True" && c["reason"] == "Tested" {
			got[c["type"].(string)] = c["message"].(string)
		}
	}
	if !maps.Equal(got, want) || len(conditions) != len(want) {
		t.Errorf("the conditions are %v, want %v", conditions, want)
	}
}

func TestConditionsMergeWithOtherWriters(t *testing.T) {
	forEachKind(t, func(t *testing.T, _ *testbed.Scope, create func() client.Object, patchType types.PatchType) {
		obj, w := create(), &wire{}
		ours, theirs := w.patcher(t), (&wire{}).patcher(t)
		set(t, theirs, clone(obj), condition("Theirs", "1"))
		set(t, ours, obj, condition("First", "2"))
		second := condition("Second", "3")
		second.ObservedGeneration = 1 // Some kinds drop it.
		set(t, ours, obj, second)
		expectConditions(t, obj, map[string]string{"Theirs": "1", "First": "2", "Second": "3"})

		sent := w.statusPatches()
		for _, p := range sent {
			if p.contentType != string(patchType) {
				t.Errorf("sent %v, want the type %s", p, patchType)
			}
		}
		if set(t, ours, obj, second) || len(sent) < 2 || len(w.statusPatches()) != len(sent) {
			t.Errorf("sent %v, want nothing after the first %d", w.statusPatches(), len(sent))
		}
	})
}

func TestConditionThatWasRemovedMeanwhileComesBackWhole(t *testing.T) {
	forEachKind(t, func(t *testing.T, s *testbed.Scope, create func() client.Object, _ types.PatchType) {
		obj, p := create(), (&wire{}).patcher(t)
		set(t, p, obj, condition("Ours", "1"))
		testbed.Must(t, s.Client.Status().
			Patch(t.Context(), clone(obj), client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))))
		set(t, p, obj, condition("Ours", "2"))
		expectConditions(t, obj, map[string]string{"Ours": "2"})
	})
}

func TestNothingLandsOnARecreatedObject(t *testing.T) {
	forEachKind(t, func(t *testing.T, s *testbed.Scope, create func() client.Object, _ types.PatchType) {
		obj := create()
		w := &wire{}
		w.before = func(patch) {
			testbed.Must(t, s.Client.Delete(t.Context(), clone(obj)))
			create()
		}
		for _, p := range []*lifecycle.StatusPatcher{w.patcher(t), w.patcher(t).WithOptimisticLock()} {
			if _, err := p.SetCondition(t.Context(), obj, condition("Ours", "1")); !apierrors.IsNotFound(err) {
				t.Errorf("got %v, want not found", err)
			}
			expectConditions(t, obj, nil)
		}
		if sent := w.statusPatches(); len(sent) != 2 {
			t.Errorf("sent %v, want one patch for each call", sent)
		}
	})
}

func TestOptimisticLock(t *testing.T) {
	forEachKind(t, func(t *testing.T, s *testbed.Scope, create func() client.Object, _ types.PatchType) {
		obj := create()
		s.Patch(clone(obj), pause)
		if _, err := (&wire{}).patcher(t).WithOptimisticLock().
			SetCondition(t.Context(), obj, condition("Ours", "1")); !apierrors.IsConflict(err) {
			t.Errorf("got %v, want a conflict", err)
		}
		expectConditions(t, obj, nil)
	})
}

func TestUpdateAfterAPatchUndoesNothing(t *testing.T) {
	forEachKind(t, func(t *testing.T, s *testbed.Scope, create func() client.Object, _ types.PatchType) {
		obj := create()
		s.Patch(clone(obj), pause)
		set(t, (&wire{}).patcher(t), obj, condition("Ours", "1"))
		testbed.Must(t, s.Client.Update(t.Context(), obj))
		if !lifecycle.IsPaused(obj) {
			t.Error("the other writer's label is gone")
		}
	})
}

func TestWholeStatusOfABuiltInKind(t *testing.T) {
	t.Parallel()
	s, w := cluster.NewScope(t), &wire{}
	before, p := testbed.Deployment(s.Meta("a")), w.patcher(t)
	s.Create(before)
	set(t, p, before, condition("Ours", "1"))
	theirs := before.DeepCopy()
	theirs.Status.ObservedGeneration = 1
	theirs.Status.Conditions = append(theirs.Status.Conditions, appsv1.DeploymentCondition{
		Type: "Theirs", Status: "True", Reason: "Tested", Message: "2",
	})
	testbed.Must(t, s.Client.Status().Update(t.Context(), theirs))

	after := before.DeepCopy()
	after.Status.Replicas, after.Status.Conditions = 3, nil
	testbed.Must(t, p.Patch(t.Context(), before, after))
	expectConditions(t, after, map[string]string{"Theirs": "2"})
	if after.Status.Replicas != 3 || after.Status.ObservedGeneration != 1 {
		t.Errorf("the status is %+v, want both writers' fields", after.Status)
	}
	testbed.Must(t, p.Patch(t.Context(), after.DeepCopy(), after))
	if sent := w.statusPatches(); len(sent) != 2 {
		t.Errorf("sent %v, want two patches", sent)
	}
}

func TestWholeStatusOfACustomResource(t *testing.T) {
	t.Parallel()
	s, p := cluster.NewScope(t), (&wire{}).patcher(t)
	ledger := &api.Ledger{ObjectMeta: s.Meta("ledger")}
	s.Create(ledger)
	write := func(before *api.Ledger, amounts map[string]int32) *api.Ledger {
		after := before.DeepCopy()
		after.Status.Entries = amounts // The balance is required, and stays zero.
		testbed.Must(t, p.Patch(t.Context(), before, after))
		return after
	}
	stale := write(ledger, map[string]int32{"old": 0, "kept": 0})
	write(stale, map[string]int32{"old": 0, "kept": 0, "theirs": 0})
	got := write(stale, map[string]int32{"kept": 0, "new": 0}).Status.Entries
	if want := map[string]int32{"kept": 0, "theirs": 0, "new": 0}; !maps.Equal(got, want) {
		t.Errorf("the entries are %v, want %v", got, want)
	}
}

func TestBuiltInKindWhoseConditionsDoNotMerge(t *testing.T) {
	t.Parallel()
	s, w := cluster.NewScope(t), &wire{}
	request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: "example.com/signer", Usages: []certificatesv1.KeyUsage{
				certificatesv1.UsageClientAuth,
			}, Request: signingRequest(t),
		}}
	s.Create(request)
	set(t, w.patcher(t), clone(request), condition("Theirs", "1"))
	set(t, w.patcher(t), request, condition("Ours", "2"))
	expectConditions(t, request, map[string]string{"Theirs": "1", "Ours": "2"})
	if sent := w.statusPatches()[0]; sent.contentType != string(types.MergePatchType) {
		t.Errorf("sent %v, want a merge patch", sent)
	}
}

func signingRequest(t *testing.T) []byte {
	_, key, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "test"}, nil, nil)
	testbed.Must(t, err)
	return request
}

func TestKindsThatCannotHoldACondition(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	backend := &networkingv1.IngressBackend{
		Service: &networkingv1.IngressServiceBackend{Name: "a", Port: networkingv1.ServiceBackendPort{Number: 80}},
	}
	for _, tc := range []struct {
		obj     client.Object
		status  string
		reason  string
		patches int
	}{
		{obj: &corev1.ConfigMap{ObjectMeta: s.Meta("a")}, reason: "ConfigMap has no status.conditions"},
		{
			obj:    &networkingv1.Ingress{ObjectMeta: s.Meta("a"), Spec: networkingv1.IngressSpec{DefaultBackend: backend}},
			reason: "Ingress has no status.conditions",
		},
		{obj: custom("Gadget", s.Meta("a")), reason: "Gadget has no status subresource", patches: 1},
		{obj: custom("Pruner", s.Meta("a")), reason: "drops the status.conditions of a Pruner", patches: 1},
		{obj: custom("Widget", s.Meta("map")), status: `{"conditions":{"ready":true}}`, reason: "not a list of conditions"},
		{obj: custom("Widget", s.Meta("words")), status: `{"conditions":["ready"]}`, reason: "not a list of conditions"},
	} {
		s.Create(tc.obj)
		if tc.status != "" {
			testbed.Must(t, s.Client.Status().
				Patch(t.Context(), tc.obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+tc.status+`}`))))
		}
		w := &wire{}
		_, err := w.patcher(t).SetCondition(t.Context(), tc.obj, condition("Ours", "1"))
		if !errors.Is(err, lifecycle.ErrStatusUnsupported) || !strings.Contains(err.Error(), tc.reason) ||
			len(w.statusPatches()) != tc.patches {
			t.Errorf("got %v after %v, want %q after %d patches", err, w.statusPatches(), tc.reason, tc.patches)
		}
	}

	refuser, w := custom("Refuser", s.Meta("a")), &wire{}
	s.Create(refuser)
	if _, err := w.patcher(t).SetCondition(t.Context(), refuser, condition("Ours", "1")); !apierrors.IsInvalid(err) ||
		len(w.statusPatches()) != 1 {
		t.Errorf("got %v after %v, want the schema's refusal after one patch", err, w.statusPatches())
	}
}
