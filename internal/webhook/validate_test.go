package webhook

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// What the validator says through the API server is tested in test/install.

func ringThatNamesOwners() *v1alpha1.Ring {
	return &v1alpha1.Ring{Spec: v1alpha1.RingSpec{Partitions: 1, Resources: []v1alpha1.Resource{
		{Resource: "services"},
		{Resource: "configmaps", Owners: []v1alpha1.Owner{{Resource: "services", NameExpression: "object.metadata.name"}}},
	}}}
}

func TestOwnerWarnings(t *testing.T) {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}
	for name, test := range map[string]struct {
		edit func(*v1alpha1.RingSpec)
		want int
	}{
		"another setting":    {func(s *v1alpha1.RingSpec) { s.FailurePolicy = v1alpha1.FailurePolicyFail }, 0},
		"no expression":      {func(s *v1alpha1.RingSpec) { s.Resources[1].Owners[0].NameExpression = "" }, 0},
		"another expression": {func(s *v1alpha1.RingSpec) { s.Resources[1].Owners[0].NameExpression = "'one'" }, 1},
		"another dependent":  {func(s *v1alpha1.RingSpec) { s.Resources[1].Resource = "secrets" }, 1},
		"other namespaces":   {func(s *v1alpha1.RingSpec) { s.NamespaceSelector = selector }, 1},
		"other objects":      {func(s *v1alpha1.RingSpec) { s.ObjectSelector = selector }, 1},
	} {
		ring := ringThatNamesOwners()
		test.edit(&ring.Spec)
		if got := ownerWarnings(ringThatNamesOwners(), ring); len(got) != test.want {
			t.Errorf("%s: got %q, want %d warnings", name, got, test.want)
		}
	}
}

func TestABadRingCanAlwaysBeRemoved(t *testing.T) {
	validator, bad := &RingValidator{}, ringThatNamesOwners()
	bad.Spec.Partitions = 0
	if _, err := validator.ValidateCreate(t.Context(), bad); !apierrors.IsBadRequest(err) {
		t.Fatalf("creating it: got %v, want a refusal", err)
	}
	if _, err := validator.ValidateUpdate(t.Context(), bad, bad); err != nil {
		t.Errorf("an update that leaves the spec alone: %v", err)
	}
	bad.DeletionTimestamp = &metav1.Time{}
	if _, err := validator.ValidateUpdate(t.Context(), ringThatNamesOwners(), bad); err != nil {
		t.Errorf("an update during deletion: %v", err)
	}
}
