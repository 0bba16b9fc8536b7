package stamp

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/text"
)

// Resolver maps a resource's name to its kind. An empty version asks for the preferred one.
type Resolver func(name schema.GroupResource, version string) (Mapping, error)

// NotServedError is a Resolver's answer for a resource that is known not to exist, or not to be
// usable. Any other error means that the Resolver could not tell.
type NotServedError struct{ Reason string }

func (e *NotServedError) Error() string { return e.Reason }

// A slow webhook on these could stop a cluster, or Signet itself. The CRD has the same list.
var refusedGroups = []string{
	"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io",
	"authentication.k8s.io", "authorization.k8s.io", "coordination.k8s.io", "events.k8s.io",
	"flowcontrol.apiserver.k8s.io", v1alpha1.Domain,
}

// A kubelet rewrites a Pod's conditions, and Argo CD takes any false condition of a budget for a fault.
var harmedByConditions = []schema.GroupResource{{Resource: "pods"}, {Group: "policy", Resource: "poddisruptionbudgets"}}

// Compile checks a Ring that has the CRD's defaults, and prepares it for stamping.
//
// Rules come back even with problems. They then lack the parts at fault, and are good only for
// finishing deletions.
func Compile(ring *v1alpha1.Ring, serverNamespace string, resolve Resolver) (*Rules, field.ErrorList) {
	members := membership.Of(ring)
	c := compiler{resolve: resolve, rules: &Rules{
		Ring:               ring,
		ExcludedNamespaces: []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease},
		Members:            members,
		Labels:             members.Labels,
		OwnerLabels:        v1alpha1.OwnerLabels(ring.Name),
		ownFinalizer:       v1alpha1.ObjectFinalizer(ring.Name),
		namespaceSelector:  labels.Everything(),
		objectSelector:     labels.Everything(),
	}}
	c.rules.ownLabels = ownLabels(ring.Name)
	if !slices.Contains(c.rules.ExcludedNamespaces, serverNamespace) {
		c.rules.ExcludedNamespaces = append(c.rules.ExcludedNamespaces, serverNamespace)
	}
	if ring.DeletionTimestamp == nil {
		c.spec(&ring.Spec, field.NewPath("spec"))
		c.problems = append(c.problems, placement.Validate(ring)...)
	}
	for _, name := range LeavingResources(ring) {
		c.leaving(name)
	}
	return c.rules, c.problems
}

// MayPass reports whether a problem can go away without an edit of the Ring.
func MayPass(problem *field.Error) bool {
	return problem.Type == field.ErrorTypeNotFound || problem.Type == field.ErrorTypeInternal
}

// LeavingResources returns the resources that may carry a Ring's stamps but should not.
func LeavingResources(ring *v1alpha1.Ring) []schema.GroupResource {
	var leaving []schema.GroupResource
	for _, stamped := range ring.Status.Resources {
		name := stamped.GroupResource()
		wanted := slices.ContainsFunc(ring.Spec.Resources, func(r v1alpha1.Resource) bool {
			return r.GroupResource() == name
		})
		if !wanted || ring.DeletionTimestamp != nil {
			leaving = append(leaving, name)
		}
	}
	return leaving
}

type compiler struct {
	resolve  Resolver
	rules    *Rules
	problems field.ErrorList
}

func (c *compiler) invalid(path *field.Path, value, detail string) {
	c.problems = append(c.problems, field.Invalid(path, value, detail))
}

func (c *compiler) spec(spec *v1alpha1.RingSpec, path *field.Path) {
	c.rules.namespaceSelector = c.selector(spec.NamespaceSelector, path.Child("namespaceSelector"))
	c.rules.objectSelector = c.selector(spec.ObjectSelector, path.Child("objectSelector"))
	c.selector(spec.Members.LeaseSelector, path.Child("members", "leaseSelector"))

	resources := path.Child("resources")
	for i, res := range spec.Resources {
		c.resource(res, resources.Index(i))
	}
	for i, res := range spec.Resources {
		if dependent := c.rules.Resource(res.GroupResource()); dependent != nil {
			c.owners(dependent, res.Owners, resources.Index(i).Child("owners"))
		}
	}
	c.waits(spec, path)
	orderByOwners(c.rules.Resources)
}

func (c *compiler) selector(spec *metav1.LabelSelector, path *field.Path) labels.Selector {
	if spec == nil {
		return labels.Everything()
	}
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		c.invalid(path, metav1.FormatLabelSelector(spec), err.Error())
		return labels.Everything()
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if c.rules.stampsLabel(requirement.Key()) {
			c.invalid(path, requirement.Key(), "must not select by a label that this Ring stamps")
		}
	}
	return selector
}

func (c *compiler) resource(spec v1alpha1.Resource, path *field.Path) {
	name := spec.GroupResource()
	if slices.Contains(refusedGroups, name.Group) || name == (schema.GroupResource{Resource: "events"}) {
		c.invalid(path.Child("resource"), name.String(),
			"this resource is refused: a slow webhook on it could stop the cluster")
		return
	}
	res := &Resource{
		RecordCreator:     spec.RecordCreator,
		ReportsWithEvents: reportsWithEvents(spec),
		CanBeRoot:         len(spec.Owners) == 0 || spec.WhenUnowned == v1alpha1.UnownedRoot,
		VersionPinned:     spec.Version != "",
	}
	if (spec.WhenUnowned == v1alpha1.UnownedShare || spec.WhenUnowned == v1alpha1.UnownedHide) &&
		!c.rules.Members.NeedsRole() {
		c.invalid(path.Child("whenUnowned"), string(spec.WhenUnowned),
			"is only for members.type Leases, whose members have caches")
	}
	res.key = c.expression(res, spec.KeyExpression, path.Child("keyExpression"))
	c.finalizer(res, spec, path.Child("finalizer", "name"))

	var err error
	res.Mapping, err = c.resolve(name, spec.Version)
	if err != nil {
		problem := field.InternalError(path.Child("resource"), err)
		if notServed, ok := errors.AsType[*NotServedError](err); ok {
			problem = field.NotFound(path.Child("resource"), name.String())
			problem.Detail = notServed.Reason
		}
		c.problems = append(c.problems, problem)
		// Any version will do for finishing deletions.
		res.Mapping, err = c.resolve(name, "")
		if err != nil {
			return
		}
	}
	c.rules.Resources = append(c.rules.Resources, res)
}

func reportsWithEvents(spec v1alpha1.Resource) bool {
	return spec.ReportWith == v1alpha1.ReportWithEvents || slices.Contains(harmedByConditions, spec.GroupResource())
}

func (c *compiler) finalizer(res *Resource, spec v1alpha1.Resource, path *field.Path) {
	if spec.Finalizer == nil {
		return
	}
	res.FinalizerTimeout = v1alpha1.DefaultFinalizerTimeout
	if spec.Finalizer.Timeout != nil {
		res.FinalizerTimeout = spec.Finalizer.Timeout.Duration
	}
	switch name := spec.Finalizer.Name; {
	case name == "":
		res.Finalizer = c.rules.ownFinalizer
	case !strings.Contains(name, "/") && clientgoscheme.Scheme.IsGroupRegistered(spec.Group):
		// Stamping it would make the API server refuse every create.
		c.invalid(path, name, "built-in kinds accept only finalizers with a slash, such as example.com/cleanup")
	default:
		res.Finalizer = name
	}
}

func (c *compiler) owners(dependent *Resource, specs []v1alpha1.Owner, path *field.Path) {
	for i, spec := range specs {
		name := c.expression(dependent, spec.NameExpression, path.Index(i).Child("nameExpression"))
		owner := c.rules.Resource(spec.GroupResource())
		if owner == nil {
			continue // The CRD sees to it that the owner is listed, so its own entry has a problem.
		}
		dependent.Owners = append(dependent.Owners, owner)
		owner.Dependents = append(owner.Dependents, dependent)
		if name != nil {
			dependent.names = append(dependent.names, ownerName{owner: owner, expression: name})
		}
	}
}

func (c *compiler) expression(res *Resource, source string, path *field.Path) *expression {
	if source == "" {
		return nil
	}
	compiled, err := compileExpression(source, path.String())
	switch {
	case err != nil:
		c.invalid(path, text.ClipLine(source, 80), err.Error())
	case compiled.readsBody() && !res.VersionPinned:
		c.invalid(path, text.ClipLine(source, 80), "reads outside metadata, so the resource needs a version")
	default:
		res.ReadsBody = res.ReadsBody || compiled.readsBody()
		return compiled
	}
	return nil
}

func (c *compiler) leaving(name schema.GroupResource) {
	mapping, err := c.resolve(name, "")
	if _, gone := errors.AsType[*NotServedError](err); gone {
		return // Its objects went with it.
	}
	if err != nil {
		c.problems = append(c.problems, field.InternalError(field.NewPath("status", "resources").Key(name.String()), err))
		return
	}
	c.rules.Resources = append(c.rules.Resources, &Resource{Mapping: mapping, Leaving: true})
}
