package objects

import (
	"context"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/stamp"
)

// mutatorsMaxAge is about the time that an API server takes to load a new webhook.
const mutatorsMaxAge = 250 * time.Millisecond

// mutator is what a mutating webhook or a MutatingAdmissionPolicy can match. The two name their rules differently.
type mutator struct {
	Rules             []admissionregistrationv1.RuleWithOperations `json:"rules"`
	ResourceRules     []admissionregistrationv1.RuleWithOperations `json:"resourceRules"`
	NamespaceSelector *metav1.LabelSelector                        `json:"namespaceSelector"`
	ObjectSelector    *metav1.LabelSelector                        `json:"objectSelector"`
}

// mutators are all but Signet's own, at one moment, with the labels of the namespaces that have been asked for since.
type mutators struct {
	all        []mutator
	err        error
	readAt     time.Time
	namespaces syncmap.Map[string, labels.Set]
}

type mutatorCache struct {
	mu   sync.Mutex
	last *mutators
}

// mayBeMutated reports whether someone else's mutator can match a patch that gives an object those labels. In doubt it
// is true.
func (c *Client) mayBeMutated(ctx context.Context, obj *stamp.Object, newLabels map[string]string) bool {
	known := c.currentMutators(ctx)
	return known.err != nil || slices.ContainsFunc(known.all, func(m mutator) bool {
		return slices.ContainsFunc(slices.Concat(m.Rules, m.ResourceRules), updatesOf(obj.Resource)) &&
			(selects(m.ObjectSelector, obj.Labels) || selects(m.ObjectSelector, newLabels)) &&
			(obj.Namespace == "" || c.maySelectNamespace(ctx, known, m.NamespaceSelector, obj.Namespace))
	})
}

func updatesOf(res *stamp.Resource) func(admissionregistrationv1.RuleWithOperations) bool {
	return func(rule admissionregistrationv1.RuleWithOperations) bool {
		return hasAny(rule.Operations, admissionregistrationv1.OperationAll, admissionregistrationv1.Update) &&
			hasAny(rule.APIGroups, "*", res.Group) && hasAny(rule.Resources, "*", "*/*", res.Resource, res.Resource+"/*")
	}
}

func hasAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(wanted, func(item T) bool { return slices.Contains(list, item) })
}

func selects(spec *metav1.LabelSelector, values labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(spec)
	return spec == nil || err != nil || selector.Matches(values)
}

func (c *Client) maySelectNamespace(
	ctx context.Context, known *mutators, selector *metav1.LabelSelector, name string,
) bool {
	if selector == nil || selector.Size() == 0 {
		return true
	}
	values := known.namespaces.Get(name)
	if values == nil {
		namespace, err := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).
			Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return true
		}
		values = namespace.Labels
		known.namespaces.Set(name, values)
	}
	return selects(selector, values)
}

// ForgetMutators makes the next optional step see every mutator that exists now.
func (c *Client) ForgetMutators() {
	c.mutators.mu.Lock()
	defer c.mutators.mu.Unlock()
	c.mutators.last = nil
}

// currentMutators costs nothing while no optional step is being written.
func (c *Client) currentMutators(ctx context.Context) *mutators {
	c.mutators.mu.Lock()
	defer c.mutators.mu.Unlock()
	if last := c.mutators.last; last == nil || time.Since(last.readAt) > mutatorsMaxAge {
		all, err := c.listMutators(ctx)
		c.mutators.last = &mutators{all: all, err: err, readAt: time.Now()}
	}
	return c.mutators.last
}

func (c *Client) listMutators(ctx context.Context) ([]mutator, error) {
	all, err := c.listMutatorsIn(ctx, "v1", "mutatingwebhookconfigurations")
	if err != nil {
		return nil, err
	}
	for _, version := range []string{"v1", "v1beta1", "v1alpha1"} {
		if policies, err := c.listMutatorsIn(ctx, version, "mutatingadmissionpolicies"); !apierrors.IsNotFound(err) {
			return append(all, policies...), err
		}
	}
	return all, nil
}

func (c *Client) listMutatorsIn(ctx context.Context, version, resource string) (all []mutator, err error) {
	list, err := c.dynamic.Resource(admissionregistrationv1.Resource(resource).WithVersion(version)).
		List(ctx, metav1.ListOptions{LabelSelector: "!" + v1alpha1.LabelRing})
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		var fields struct {
			Webhooks []mutator `json:"webhooks"`
			Spec     struct {
				MatchConstraints mutator `json:"matchConstraints"`
			} `json:"spec"`
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &fields); err != nil {
			return nil, err
		}
		all = append(append(all, fields.Webhooks...), fields.Spec.MatchConstraints)
	}
	return all, nil
}
