package webhook

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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

// CopyGuard names the one webhook whose rule has wildcards, which some platforms refuse.
const CopyGuard = guardNames + "copies." + v1alpha1.Domain

const guardNames = "guard."

// IsGuard reports whether a webhook only keeps stamps from doing harm. A guard is needed for as long as objects have
// the Ring's stamps, even while nothing is stamped. Its failurePolicy does not follow the Ring's.
func IsGuard(hook admissionregistrationv1.MutatingWebhook) bool {
	return strings.HasPrefix(hook.Name, guardNames)
}

// StampName returns the name of the webhook that stamps a resource.
func StampName(res *stamp.Resource) string {
	return res.GroupResource().String() + "." + v1alpha1.Domain
}

type hook = admissionregistrationv1.MutatingWebhook

// Webhooks returns the webhooks of a Ring's configuration. They spell out the API server's defaults, so that they
// compare equal to what is stored. The API server calls them in order, and guards of references come first or they
// would see Signet's own patch.
func Webhooks(rules *stamp.Rules, endpoint Endpoint, caBundle []byte) []admissionregistrationv1.MutatingWebhook {
	b := builder{rules, endpoint, caBundle}
	var guards, others []hook
	var naming []*stamp.Resource
	for _, res := range rules.Resources {
		if res.Leaving {
			continue
		}
		if res.NamesOwners() || res.RecordCreator {
			guards = append(guards, b.guard(res))
		}
		if res.NamesOwners() {
			naming = append(naming, res)
			others = append(others, b.references(res), b.collection(res))
		}
		others = append(others, b.stamps(res)...)
		if res.Finalizer != "" && res.Finalizer != v1alpha1.ObjectFinalizer(rules.Ring.Name) {
			others = append(others, b.finalizer(res))
		}
	}
	if len(naming) > 0 {
		guards = append(guards, b.copyGuard(naming))
	}
	return slices.Concat(guards, others, []hook{b.probe()})
}

type builder struct {
	rules    *stamp.Rules
	endpoint Endpoint
	caBundle []byte
}

func (b builder) stamps(res *stamp.Resource) []hook {
	spec := &b.rules.Ring.Spec
	policy := admissionregistrationv1.FailurePolicyType(spec.FailurePolicy)
	main := b.hook(StampName(res), StampPrefix, policy, stampCondition(b.rules, res, b.endpoint.User), writesOf(res))
	// A dependent is in scope if its owner is, whatever its own labels, so only roots get the objectSelector.
	selects := spec.ObjectSelector != nil && len(res.Owners) == 0
	if selects {
		main.ObjectSelector = spec.ObjectSelector.DeepCopy()
	}
	// A later webhook may change what the stamps depend on. The API server repeats even a call that timed out, doubling
	// the delay, so this is not asked for where the name alone decides.
	if selects || !res.HasFixedKey() {
		main.ReinvocationPolicy = new(admissionregistrationv1.IfNeededReinvocationPolicy)
	}
	if !selects || !res.RecordCreator {
		return []hook{main}
	}
	// Without this, a user could forge the creator of an unselected object and then label it.
	return []hook{
		main, b.hook("creator-of."+main.Name, StampPrefix, policy, creatorCondition(b.rules, b.endpoint.User), writesOf(res)),
	}
}

func (b builder) guard(res *stamp.Resource) hook {
	guard := b.hook(guardNames+StampName(res), GuardPrefix, admissionregistrationv1.Fail,
		guardCondition(b.rules, res, b.endpoint.User), writesOf(res))
	if !res.RecordCreator {
		guard.ObjectSelector = having(b.rules.OwnerLabels[0])
	}
	return guard
}

func (b builder) copyGuard(naming []*stamp.Resource) hook {
	var guarded []string
	for _, res := range naming {
		guarded = append(guarded, res.Group+"/"+res.Resource)
	}
	guard := b.hook(CopyGuard, GuardPrefix, admissionregistrationv1.Fail, copyCondition(b.rules, guarded, b.endpoint.User),
		rule(schema.GroupVersionResource{Group: "*", Version: "*", Resource: "*"}, admissionregistrationv1.Create,
			admissionregistrationv1.Update))
	guard.ObjectSelector = having(b.rules.OwnerLabels[0])
	return guard
}

func (b builder) references(res *stamp.Resource) hook {
	return b.hook(guardNames+"unlabelled."+StampName(res), GuardPrefix, admissionregistrationv1.Ignore,
		referenceCondition(b.rules, res, b.endpoint.User), writesOf(res))
}

func (b builder) finalizer(res *stamp.Resource) hook {
	// The patch records the object's version, so that must be the request's own.
	return b.hook(guardNames+"finalizer."+StampName(res), GuardPrefix, admissionregistrationv1.Ignore,
		finalizerCondition(b.rules, res, b.endpoint.User),
		rule(res.GroupResource().WithVersion("*"), admissionregistrationv1.Update))
}

func (b builder) collection(res *stamp.Resource) hook {
	collection := b.hook(guardNames+"deletions."+StampName(res), GuardPrefix, admissionregistrationv1.Ignore,
		collectionCondition(b.endpoint.User),
		rule(asRead(res), admissionregistrationv1.Delete))
	collection.ObjectSelector = having(b.rules.OwnerLabels[0])
	collection.SideEffects = new(admissionregistrationv1.SideEffectClassNoneOnDryRun)
	return collection
}

// probe matches only the server's probes of this Ring, and has the same address and CA as the Ring's other
// webhooks. Its policy is Fail, so that the API server reports why a call failed.
func (b builder) probe() hook {
	probe := b.hook(probeName, StampPrefix, admissionregistrationv1.Fail, allOf("request.dryRun", sentBy(b.endpoint.User)),
		rule(probeResource.GroupResource().WithVersion("*"), admissionregistrationv1.Update))
	probe.ObjectSelector.MatchLabels = map[string]string{probeLabel: b.rules.Ring.Name}
	return probe
}

// hook has one condition, because the API server evaluates all that a webhook has, even after one has turned out false.
func (b builder) hook(
	name, prefix string, policy admissionregistrationv1.FailurePolicyType, condition string,
	rules ...admissionregistrationv1.RuleWithOperations,
) hook {
	path := pathOf(prefix, b.rules.Ring, policy)
	config := admissionregistrationv1.WebhookClientConfig{CABundle: b.caBundle}
	if b.endpoint.URL != "" {
		config.URL = new(strings.TrimSuffix(b.endpoint.URL, "/") + path)
	} else {
		config.Service = &admissionregistrationv1.ServiceReference{
			Namespace: b.endpoint.ServiceNamespace, Name: b.endpoint.ServiceName, Path: &path, Port: new(int32(443)),
		}
	}
	namespaces := &metav1.LabelSelector{}
	if own := b.rules.Ring.Spec.NamespaceSelector; own != nil && prefix == StampPrefix {
		namespaces = own.DeepCopy()
	}
	namespaces.MatchExpressions = append(namespaces.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: b.rules.ExcludedNamespaces,
	})
	return hook{
		Name:                    name,
		ClientConfig:            config,
		Rules:                   rules,
		MatchConditions:         []admissionregistrationv1.MatchCondition{{Name: "needs-signet", Expression: condition}},
		FailurePolicy:           &policy,
		MatchPolicy:             new(admissionregistrationv1.Equivalent),
		NamespaceSelector:       namespaces,
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(timeoutSeconds)),
		AdmissionReviewVersions: []string{"v1"},
		ReinvocationPolicy:      new(admissionregistrationv1.NeverReinvocationPolicy),
	}
}

func writesOf(res *stamp.Resource) admissionregistrationv1.RuleWithOperations {
	writes := rule(asRead(res), admissionregistrationv1.Create, admissionregistrationv1.Update)
	// On several built-in kinds, a write of the status can change the metadata too.
	if (res.NamesOwners() || res.RecordCreator) && res.HasStatus && clientgoscheme.Scheme.IsGroupRegistered(res.Group) {
		writes.Resources = append(writes.Resources, res.Resource+"/status")
	}
	return writes
}

// asRead names a version only if an expression needs it. The API server converts the object to that version and back.
func asRead(res *stamp.Resource) schema.GroupVersionResource {
	if res.ReadsBody {
		return res.GroupVersionResource
	}
	return res.GroupResource().WithVersion("*")
}

func rule(
	res schema.GroupVersionResource, operations ...admissionregistrationv1.OperationType,
) admissionregistrationv1.RuleWithOperations {
	return admissionregistrationv1.RuleWithOperations{Operations: operations, Rule: admissionregistrationv1.Rule{
		APIGroups: []string{res.Group}, APIVersions: []string{res.Version}, Resources: []string{res.Resource},
		Scope: new(admissionregistrationv1.AllScopes),
	}}
}

func having(label string) *metav1.LabelSelector {
	return &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: metav1.LabelSelectorOpExists}},
	}
}
