package fights_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/policy"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) awaitMessage(conditionType string, parts ...string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		return testbed.Contains(fmt.Sprint(meta.FindStatusCondition(s.Ring().Status.Conditions, conditionType)), parts...)
	})
}

func TestANamespaceThatThePlatformKeepsToItself(t *testing.T) {
	s, managed := parallelScope(t), cluster.NewScope(t)
	managed.MustKubectl("", "label", "namespace", managed.Name, testbed.ScopeLabel+"="+s.Name, "--overwrite")
	theirs := &corev1.ConfigMap{ObjectMeta: managed.Meta("theirs")}
	s.Create(theirs)
	policy.Enforce(t, managed, `{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}`,
		`{expression: "false"}`,
		func() error { return s.Client.Update(t.Context(), theirs, client.DryRunAll) })
	s.StartRing("resources: [{resource: configmaps}]")
	// While the webhook covers the namespace, its objects are meant to be in the Ring.
	s.awaitMessage(v1alpha1.ConditionBackfilled, "Status:False", "Reason:Failing", "/theirs")

	term := metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{managed.Name},
	}
	config := s.configuration()
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(config), config))
	for _, hook := range config.Webhooks {
		hook.NamespaceSelector.MatchExpressions = append(hook.NamespaceSelector.MatchExpressions, term)
	}
	testbed.Must(t, s.Client.Update(t.Context(), config))
	s.awaitMessage(v1alpha1.ConditionBackfilled, "Status:True", "1 object is left out", managed.Name+"/theirs")
}
