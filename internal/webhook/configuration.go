package webhook

import (
	"cmp"
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// timeoutSeconds is the most that one call to a hung server delays a request.
const timeoutSeconds = 2

// Endpoint says how the API server reaches this server, and how to recognise the server's requests.
type Endpoint struct {
	// URL is a base URL. If it is empty, the Service is used.
	URL                           string
	ServiceNamespace, ServiceName string
	// User is the server's own user name.
	User string
}

// ConfigurationName returns the name of a Ring's MutatingWebhookConfiguration.
func ConfigurationName(ring string) string { return ring + "." + v1alpha1.Domain }

// Webhooks returns the webhooks of a Ring's configuration. They spell out the API server's
// defaults, so that they compare equal to what is stored.
func Webhooks(rules *stamp.Rules, endpoint Endpoint, caBundle []byte) []admissionregistrationv1.MutatingWebhook {
	var hooks []admissionregistrationv1.MutatingWebhook
	for _, res := range rules.Resources {
		if res.Leaving {
			continue
		}
		hook := baseWebhook(rules, res, endpoint, caBundle)
		hook.MatchConditions = stampConditions(rules, res, endpoint.User)
		// A dependent is in scope if its owner is, whatever its own labels, so only roots get the objectSelector.
		selects := rules.Ring.Spec.ObjectSelector != nil && len(res.Owners) == 0
		if selects {
			hook.ObjectSelector = rules.Ring.Spec.ObjectSelector.DeepCopy()
		}
		// On several built-in kinds, a write of the status can change the ownerReferences too.
		if res.NamesOwners() && res.HasStatus && clientgoscheme.Scheme.IsGroupRegistered(res.Group) {
			hook.Rules[0].Resources = append(hook.Rules[0].Resources, res.Resource+"/status")
		}
		hooks = append(hooks, hook)

		// Without this second webhook, a user could forge the creator of an unselected object and then label it.
		if selects && res.RecordCreator {
			guard := baseWebhook(rules, res, endpoint, caBundle)
			guard.Name = "creator-of." + guard.Name
			guard.MatchConditions = creatorConditions(rules, endpoint.User)
			hooks = append(hooks, guard)
		}
	}
	return append(hooks, probeWebhook(rules, endpoint, caBundle))
}

func baseWebhook(rules *stamp.Rules, res *stamp.Resource, endpoint Endpoint, caBundle []byte) admissionregistrationv1.MutatingWebhook {
	ring := rules.Ring
	path := pathOf(ring)
	config := admissionregistrationv1.WebhookClientConfig{CABundle: caBundle}
	if endpoint.URL != "" {
		config.URL = new(strings.TrimSuffix(endpoint.URL, "/") + path)
	} else {
		config.Service = &admissionregistrationv1.ServiceReference{
			Namespace: endpoint.ServiceNamespace, Name: endpoint.ServiceName, Path: &path, Port: new(int32(443)),
		}
	}

	namespaces := cmp.Or(ring.Spec.NamespaceSelector.DeepCopy(), &metav1.LabelSelector{})
	namespaces.MatchExpressions = append(namespaces.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: rules.ExcludedNamespaces,
	})
	version := "*"
	if res.VersionPinned {
		version = res.Version // The API server converts requests in other versions.
	}
	return admissionregistrationv1.MutatingWebhook{
		Name:         res.GroupResource().String() + "." + v1alpha1.Domain,
		ClientConfig: config,
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update},
			Rule: admissionregistrationv1.Rule{
				APIGroups: []string{res.Group}, APIVersions: []string{version}, Resources: []string{res.Resource},
				Scope: new(admissionregistrationv1.AllScopes),
			},
		}},
		FailurePolicy:           new(admissionregistrationv1.FailurePolicyType(ring.Spec.FailurePolicy)),
		MatchPolicy:             new(admissionregistrationv1.Equivalent),
		NamespaceSelector:       namespaces,
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(timeoutSeconds)),
		AdmissionReviewVersions: []string{"v1"},
		// With reinvocation, the API server would repeat even a call that timed out, doubling the delay. If a later
		// webhook changes the key, the backfill moves the object.
		ReinvocationPolicy: new(admissionregistrationv1.NeverReinvocationPolicy),
	}
}

// probeWebhook matches only the server's probes of this Ring, and has the same address and CA as the Ring's other
// webhooks. Its policy is Fail, so that the API server reports why a call failed.
func probeWebhook(rules *stamp.Rules, endpoint Endpoint, caBundle []byte) admissionregistrationv1.MutatingWebhook {
	hook := baseWebhook(rules, &stamp.Resource{Mapping: stamp.Mapping{GroupVersionResource: probeResource}}, endpoint, caBundle)
	hook.Name, hook.FailurePolicy = probeName, new(admissionregistrationv1.Fail)
	hook.Rules[0].Operations = []admissionregistrationv1.OperationType{admissionregistrationv1.Update}
	hook.ObjectSelector.MatchLabels = map[string]string{probeLabel: rules.Ring.Name}
	hook.MatchConditions = []admissionregistrationv1.MatchCondition{{
		Name: "is-probe", Expression: fmt.Sprintf("request.dryRun && request.userInfo.username == %q", endpoint.User),
	}}
	return hook
}
