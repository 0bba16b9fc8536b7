package ring

import (
	"encoding/json"
	"maps"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

type configuration = admissionregistrationv1.MutatingWebhookConfiguration

// annotationOwnSelector records the namespaceSelector that Signet asked for. Without it, the terms that a platform has
// added could not be told from those of the Ring's previous spec.
const annotationOwnSelector = v1alpha1.Domain + "/namespace-selector"

// keepAddedTerms carries over to want the terms that others have added to stored's namespaceSelectors.
// Some platforms add one to every webhook, to keep it out of their own namespaces, and insist on it.
func keepAddedTerms(stored, want *configuration) {
	if len(want.Webhooks) == 0 {
		return
	}
	// The last webhook has the Ring's selector. Those that cover all namespaces have only its last term.
	own := want.Webhooks[len(want.Webhooks)-1].NamespaceSelector
	record, _ := json.Marshal(own) // A selector always encodes.
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, annotationOwnSelector, string(record))

	// Without a record every stored term may be an outdated one of Signet's. A platform adds its own again.
	var previous metav1.LabelSelector
	if json.Unmarshal([]byte(stored.Annotations[annotationOwnSelector]), &previous) != nil {
		return
	}
	for i, hook := range want.Webhooks {
		at := slices.IndexFunc(stored.Webhooks,
			func(h admissionregistrationv1.MutatingWebhook) bool { return h.Name == hook.Name })
		if at < 0 || stored.Webhooks[at].NamespaceSelector == nil {
			continue
		}
		asked := previous
		if !equality.Semantic.DeepEqual(hook.NamespaceSelector, own) {
			asked = metav1.LabelSelector{MatchExpressions: previous.MatchExpressions[max(0, len(previous.MatchExpressions)-1):]}
		}
		want.Webhooks[i].NamespaceSelector = mergeSelector(stored.Webhooks[at].NamespaceSelector, &asked,
			hook.NamespaceSelector)
	}
}

// mergeSelector returns stored with the terms of previous replaced by those of own. The others keep
// their order, so that a selector that needs no change compares equal.
func mergeSelector(stored, previous, own *metav1.LabelSelector) *metav1.LabelSelector {
	has := func(s *metav1.LabelSelector, term metav1.LabelSelectorRequirement) bool {
		return slices.ContainsFunc(s.MatchExpressions, func(t metav1.LabelSelectorRequirement) bool {
			return equality.Semantic.DeepEqual(t, term)
		})
	}
	merged := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for key, value := range stored.MatchLabels {
		if _, wasOwn := previous.MatchLabels[key]; !wasOwn {
			merged.MatchLabels[key] = value
		}
	}
	maps.Copy(merged.MatchLabels, own.MatchLabels)
	for _, term := range stored.MatchExpressions {
		if has(own, term) || !has(previous, term) {
			merged.MatchExpressions = append(merged.MatchExpressions, term)
		}
	}
	for _, term := range own.MatchExpressions {
		if !has(merged, term) {
			merged.MatchExpressions = append(merged.MatchExpressions, term)
		}
	}
	return merged
}
