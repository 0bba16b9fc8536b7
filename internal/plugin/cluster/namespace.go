package cluster

import (
	"context"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// WebhookConfigurations returns the configurations that the server has written for Rings.
func (c *Cluster) WebhookConfigurations(ctx context.Context) ([]admissionregistrationv1.MutatingWebhookConfiguration, error) {
	var configs admissionregistrationv1.MutatingWebhookConfigurationList
	err := c.Client.List(ctx, &configs, client.HasLabels{v1alpha1.LabelRing})
	return configs.Items, err
}

func (c *Cluster) findServerNamespace(ctx context.Context) string {
	if namespace := c.statedNamespace(); namespace != "" {
		return namespace
	}
	if leader, err := c.Leader(ctx); err == nil && leader.Namespace != "" {
		return leader.Namespace
	}
	return DefaultServerNamespace
}

func (c *Cluster) namespaceInWebhooks(ctx context.Context) string {
	configs, _ := c.WebhookConfigurations(ctx) // A user who may not read them has other ways to find it.
	for _, config := range configs {
		for _, hook := range config.Webhooks {
			if namespace := serverNamespaceOf(hook); namespace != "" {
				return namespace
			}
		}
	}
	return ""
}

// serverNamespaceOf goes by the namespaces that the server keeps out of a webhook: Kubernetes' two, and
// then its own. The Ring's terms come before that one, and a platform may have added others after it.
func serverNamespaceOf(hook admissionregistrationv1.MutatingWebhook) string {
	if hook.ClientConfig.Service != nil {
		return hook.ClientConfig.Service.Namespace
	}
	if hook.NamespaceSelector == nil {
		return ""
	}
	for _, term := range slices.Backward(hook.NamespaceSelector.MatchExpressions) {
		if term.Key == corev1.LabelMetadataName && len(term.Values) == 3 &&
			term.Values[0] == metav1.NamespaceSystem && term.Values[1] == corev1.NamespaceNodeLease {
			return term.Values[2]
		}
	}
	return ""
}
