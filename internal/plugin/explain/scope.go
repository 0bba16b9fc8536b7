package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/lineage"
	"github.com/signet-k8s/signet/internal/stamp"
)

const ringDeleted = "the Ring is being deleted"

// explainer fills in the report's section for one Ring.
type explainer struct {
	Ring
	cluster *cluster.Cluster
	owners  *ownerReader
	obj     *stamp.Object
	// top is the topmost owner that the object follows, or else the object. It is nil if no owner could bring it in scope.
	top   *stamp.Object
	rules stamp.Stamper
	// waitsToMove is whether a busyExpression or moveAfter may keep the object from changing shard.
	waitsToMove bool
}

func (e *explainer) problemf(nextStep, format string, args ...any) {
	e.Problems = append(e.Problems, Problem{fmt.Sprintf(format, args...), nextStep})
}

// tolerateForbidden turns a Forbidden error into a Problem, so that the rest can still be explained.
func (e *explainer) tolerateForbidden(err error, unknown string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	e.problemf("Ask for that right, or use a --context that has it.", "Cannot tell %s: %v", unknown, err)
	return nil
}

// computeGoal returns the stamps that the object should have. It also sets Reason, Key, Owner and top.
func (e *explainer) computeGoal(ctx context.Context) (goal stamp.Goal, err error) {
	e.Reason, err = e.whyNeverInScope(ctx)
	if e.Reason != "" || err != nil {
		return stamp.Goal{}, err
	}
	get := func(id stamp.ID) (*stamp.Object, error) { return e.cluster.Objects.Get(ctx, id) }
	owners := e.rules.ReadOwners(get)
	goal, err = e.rules.Goal(e.obj, owners)
	if claim := goal.Claim; claim != nil {
		e.Owner = &Owner{
			Kind: claim.Resource.Kind, Name: claim.Name, ByExpression: claim.ByName, Missing: err == nil && goal.Owner == nil,
		}
		if goal.Owner != nil {
			e.Owner.NoReference = e.rules.WhyNoReference(e.obj, *claim, goal.Owner.UID)
		}
	}
	e.Reason = e.scopeReason(goal)

	root := goal
	e.top = e.obj
	// Objects can own each other in a cycle, which has no top.
	for seen := sets.New(e.obj.UID); err == nil && root.Owner != nil && !seen.Has(root.Owner.UID); {
		seen.Insert(root.Owner.UID)
		var owner *stamp.Object
		owner, err = get(root.Claim.ID)
		if owner == nil {
			break
		}
		e.top = owner
		root, err = e.rules.Goal(owner, owners)
	}
	e.Key = root.Key
	return goal, err
}

// whyNeverInScope gives the reasons that do not depend on the object's own labels and owners.
// It also sets Advice.
func (e *explainer) whyNeverInScope(ctx context.Context) (string, error) {
	ring, res := e.rules.Ring, e.obj.Resource
	namespace := e.obj.Namespace
	if res.IsNamespace() {
		namespace = e.obj.Name
	}
	switch {
	case ring.DeletionTimestamp != nil:
		return ringDeleted, nil
	case res.Leaving:
		e.Advice = e.adviseByLineage(ctx, e.obj)
		return "it no longer lists " + res.GroupResource().String(), nil
	case slices.Contains(e.rules.ExcludedNamespaces, namespace):
		e.Advice = lineage.AdviseNamespace(e.rules.Rules, namespace)
		return "namespace " + namespace + " is never in a Ring's scope", nil
	case namespace == "" || ring.Spec.NamespaceSelector == nil:
		return "", nil
	}
	labelsOf, err := e.cluster.Source(namespace).NamespaceLabels(ctx, ring.Spec.NamespaceSelector)
	if err != nil || e.rules.NamespaceInScope(namespace, labelsOf(namespace)) {
		return "", err
	}
	e.Advice = lineage.AdviseNamespace(e.rules.Rules, namespace)
	return fmt.Sprintf("namespace %s does not match namespaceSelector %s", namespace,
		metav1.FormatLabelSelector(ring.Spec.NamespaceSelector)), nil
}

func (e *explainer) scopeReason(goal stamp.Goal) string {
	switch res := e.obj.Resource; {
	case goal.CutFrom != nil:
		return "its owners form a cycle, so it counts as a root and does not follow " + goal.CutFrom.String()
	case goal.Claim != nil && goal.Owner == nil:
		return "it names " + goal.Claim.String() + " as its owner"
	case goal.Claim != nil && goal.InScope:
		return "it follows its owner, " + goal.Claim.String()
	case goal.Claim != nil:
		return "its owner, " + goal.Claim.String() + ", is not"
	case goal.InScope && len(res.Owners) > 0:
		return "it has no owner, and whenUnowned is Root"
	case goal.InScope:
		return "it is a root, and no selector leaves it out"
	case res.CanBeRoot:
		return "its labels do not match objectSelector " + metav1.FormatLabelSelector(e.rules.Ring.Spec.ObjectSelector)
	default:
		policy := cmp.Or(e.rules.Ring.Spec.Resource(res.GroupResource()).WhenUnowned, v1alpha1.UnownedIgnore)
		return fmt.Sprintf("it names no owner (%s), and whenUnowned is %s",
			strings.Join(e.waysToNameAnOwner(), ", or "), policy)
	}
}

func (e *explainer) waysToNameAnOwner() (ways []string) {
	for _, res := range e.rules.Ring.Spec.Resources {
		if res.GroupResource() != e.obj.Resource.GroupResource() {
			continue
		}
		for _, owner := range res.Owners {
			way := owner.GroupResource().String() + " by ownerReference"
			if owner.NameExpression != "" {
				way += " or by " + strings.TrimSpace(owner.NameExpression)
			}
			ways = append(ways, way)
		}
	}
	return ways
}
