// Package policy makes the API server refuse or change some of a test's requests.
package policy

import (
	"errors"
	"fmt"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/test/testbed"
)

const spec = `
matchConstraints:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  resourceRules: [%s]
validations: [%s]`

// Enforce creates a ValidatingAdmissionPolicy for the scope's namespace from a resource rule and a
// validation, both as YAML. It returns once the policy refuses probe, which should be a dry run.
// Calling remove lifts the policy.
func Enforce(t *testing.T, s *testbed.Scope, rule, validation string, probe func() error) (remove func()) {
	t.Helper()
	policy := &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.Name}}
	testbed.Must(t, yaml.UnmarshalStrict(fmt.Appendf(nil, spec, s.Name, rule, validation), &policy.Spec))
	binding := &admissionregistrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: s.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
		},
	}
	s.Create(policy, binding)
	testbed.Eventually(t, func() error {
		return testbed.Contains(fmt.Sprint(probe()), "ValidatingAdmissionPolicy", "denied")
	})
	return func() {
		t.Helper()
		testbed.Must(t, errors.Join(s.Client.Delete(t.Context(), binding), s.Client.Delete(t.Context(), policy)))
	}
}
