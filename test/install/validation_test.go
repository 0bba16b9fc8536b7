package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// ringYAML returns a Ring that selects no namespace.
func ringYAML(name, spec string) string {
	return fmt.Sprintf(
		"apiVersion: signet.dev/v1alpha1\nkind: Ring\nmetadata: {name: %s}\nspec: {namespaceSelector: {matchLabels: {none: "+
			"none}}, %s}", name, spec,
	)
}

// awaitRefusal repeats a request until it fails with a message.
func awaitRefusal(t *testing.T, request func() error, message string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if err := request(); err == nil || !strings.Contains(err.Error(), message) {
			return fmt.Errorf("the answer was %q, want a refusal with %q", fmt.Sprint(err), message)
		}
		return nil
	})
}

// awaitValidator waits until the API server trusts and reaches the webhook that validates Rings.
func (s *site) awaitValidator(t *testing.T) {
	t.Helper()
	awaitRefusal(t, func() error {
		_, err := s.Kubectl(t.Context(), ringYAML("tried", "resources: [{resource: configmaps, keyExpression: '1 +'}]"),
			"create", "--dry-run=server", "-f", "-")
		return err
	}, "spec.resources[0].keyExpression")
}

func (s *site) checkValidation(t *testing.T) {
	const (
		named = "members: {type: Named, label: example.com/shard, names: [a]}, "
		owned = "resources: [{resource: services}, {resource: configmaps, owners: [{resource: services, nameExpression: " +
			"object.metadata.name}]}]"
		warns = "Warning: existing configmaps in scope will be owned by the services"
	)
	apply := func(name, spec string, flags ...string) (string, error) {
		return s.Kubectl(t.Context(), ringYAML(name, spec), append([]string{"apply", "-f", "-"}, flags...)...)
	}
	s.awaitValidator(t)
	_, err := apply("claimant", named+"resources: [{resource: limitranges}]")
	testbed.Must(t, err)

	for spec, message := range map[string]string{
		"resources: [{resource: configmaps, keyExpression: " +
			"object.data.key}]": "needs a version",
		"resources: [{group: coordination.k8s.io, resource: " +
			"leases}]": "refused",
		"resources: [{resource: configmaps}], objectSelector: {matchExpressions: [{key: app, " +
			"operator: In}]}": "spec.objectSelector",
		"resources: [{resource: configmaps, finalizer: {name: bare}}], members: {type: Leases, namespace: " +
			"elsewhere}": "finalizers with a slash",
		named +
			"resources: [{resource: limitranges}]": "Ring claimant already claims this label on limitranges",
	} {
		awaitRefusal(t, func() error {
			_, err := apply("tried", spec, "--dry-run=server")
			return err
		}, message)
	}

	for _, step := range []struct{ name, spec, warning string }{
		{"plain", "resources: [{resource: limitranges}]", ""},
		{"ahead", "resources: [{group: example.com, resource: widgets}]", "Warning: the Ring will not be ready yet"},
		{"owned", owned, warns},
		{"owned", owned + ", failurePolicy: Fail", ""},
		{"owned", owned + ", objectSelector: {matchLabels: {a: b}}", warns},
	} {
		out, err := apply(step.name, step.spec)
		testbed.Must(t, err)
		if !strings.Contains(out, step.warning) || (step.warning == "" && strings.Contains(out, "Warning")) {
			t.Errorf("applying %s: got %q, want the warning %q", step.spec, out, step.warning)
		}
	}

	for _, path := range sampleRings(t) {
		for _, ring := range parse(t, readFile(t, path)) {
			// Under another name, since other tests apply some of these.
			ring.SetName("sample")
			manifest, err := ring.MarshalJSON()
			testbed.Must(t, err)
			if _, err := s.Kubectl(t.Context(), string(manifest), "create", "--dry-run=server", "-f", "-"); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}

	// A bad Ring that came while the server was down is reported, and can still be edited.
	s.awaitOutput(t, v1alpha1.ReasonInvalidSpec, "get", "ring/early", "-o", "jsonpath={.status.conditions}")
	s.kubectl(t, "label", "ring/early", "still=editable")
}
