package cluster

import (
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPlatformsTermDoesNotHideTheServersNamespace(t *testing.T) {
	var hook admissionregistrationv1.MutatingWebhook
	hook.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn,
			Values: []string{"kube-system", "kube-node-lease", "platform"},
		},
		{Key: "control-plane", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"true"}},
	}}
	if got := serverNamespaceOf(hook); got != "platform" {
		t.Errorf("got %q, want platform", got)
	}
}
