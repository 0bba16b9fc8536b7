package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/stamp"
)

const ringDeleted = "the Ring is being deleted"

// inquiry fills in what one Ring makes of an object.
type inquiry struct {
	Ring
	cluster *cluster.Cluster
	obj     *stamp.Object
	rules   stamp.Stamper
}

func (in *inquiry) problemf(nextStep, format string, args ...any) {
	in.Problems = append(in.Problems, Problem{fmt.Sprintf(format, args...), nextStep})
}

// tolerate turns a lack of rights into a problem, so that the rest can still be explained.
func (in *inquiry) tolerate(err error, unknown string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	in.problemf("Ask for that right, or use a --context that has it.", "Cannot tell %s: %v", unknown, err)
	return nil
}

func (in *inquiry) run(ctx context.Context, ring *v1alpha1.Ring) error {
	rules, problems := in.cluster.Stamper(ring)
	in.rules = rules
	name := in.obj.Resource.GroupResource()
	res := rules.Resource(name)
	if res == nil && ring.DeletionTimestamp != nil {
		in.Reason = ringDeleted
		return nil
	}
	if res == nil {
		in.Reason = "it does not list " + name.String()
		if len(problems) > 0 && in.meantToList(ring) {
			in.Reason = "its entry for " + name.String() + " is invalid"
			in.problemf("Edit the Ring: kubectl edit ring "+ring.Name, "The Ring stamps nothing: %v", problems.ToAggregate())
		}
		return nil
	}
	in.readCondition()
	if err := in.adopt(ctx, res); err != nil {
		return err
	}

	goal, err := in.goal(ctx)
	known := err == nil && len(problems) == 0
	if err := in.tolerate(err, "whether it belongs in the Ring"); err != nil {
		return err
	}
	if in.InScope = goal.InScope; !known {
		if _, stamped := rules.PlaceOf(in.obj.Labels); stamped || err != nil {
			in.InScope, in.Reason = stamped, "going by its labels alone"
		}
	}
	ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)
	if in.InScope && ready != nil && ready.Status != metav1.ConditionTrue {
		in.problemf("Fix what that names; kubectl signet status "+ring.Name+" shows the rest.", "The Ring is not ready, so it stamps nothing: %s", ready.Message)
	}
	if known {
		in.checkStamps(goal)
	}
	if !in.InScope {
		return nil
	}
	if err := in.findHolder(ctx); err != nil {
		return err
	}
	return in.tolerate(in.findDependents(ctx), "what depends on it")
}

// meantToList is true of a misspelt entry too.
func (in *inquiry) meantToList(ring *v1alpha1.Ring) bool {
	return slices.ContainsFunc(ring.Spec.Resources, func(res v1alpha1.Resource) bool {
		meant, _ := in.cluster.Catalog.Suggest(res.GroupResource())
		return meant == in.obj.Resource.GroupResource()
	})
}

// adopt makes the object one of the Ring's resource, in the version that its expressions read.
func (in *inquiry) adopt(ctx context.Context, res *stamp.Resource) error {
	obj := *in.obj
	if res.ReadsBody && res.Version != obj.Resource.Version {
		converted, err := in.cluster.Objects.Get(ctx, res, types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name})
		if err != nil {
			return err
		}
		obj = *cmp.Or(converted, in.obj)
	}
	obj.Resource, in.obj = res, &obj
	return nil
}

// goal also sets Reason, Key and Owner.
func (in *inquiry) goal(ctx context.Context) (goal stamp.Goal, err error) {
	if in.Reason, err = in.whyNeverInScope(ctx); in.Reason != "" || err != nil {
		return stamp.Goal{}, err
	}
	get := in.cluster.Objects.Getter(ctx)
	owners := in.rules.ReadOwners(get)
	goal, err = in.rules.Goal(in.obj, owners)
	if claim := goal.Claim; claim != nil {
		in.Owner = &Owner{Kind: claim.Resource.Kind, Name: claim.Name, ByExpression: claim.ByName, Missing: err == nil && goal.Owner == nil}
		if goal.Owner != nil {
			in.Owner.NoReference = in.rules.WhyNoReference(in.obj, *claim, goal.Owner.UID)
		}
	}
	in.Reason = in.reason(goal)

	root := goal
	for err == nil && root.Owner != nil {
		var owner *stamp.Object
		if owner, err = get(root.Claim.Resource, root.Claim.NamespacedName); owner == nil {
			break
		}
		root, err = in.rules.Goal(owner, owners)
	}
	in.Key = root.Key
	return goal, err
}

// whyNeverInScope gives the reasons that do not depend on the object's own labels and owners.
func (in *inquiry) whyNeverInScope(ctx context.Context) (string, error) {
	ring, res := in.rules.Ring, in.obj.Resource
	namespace := in.obj.Namespace
	if res.IsNamespace() {
		namespace = in.obj.Name
	}
	switch {
	case ring.DeletionTimestamp != nil:
		return ringDeleted, nil
	case res.Leaving:
		return "it no longer lists " + res.GroupResource().String(), nil
	case slices.Contains(in.rules.ExcludedNamespaces, namespace):
		return "namespace " + namespace + " is never in a Ring's scope", nil
	case namespace == "" || ring.Spec.NamespaceSelector == nil:
		return "", nil
	}
	labelsOf, err := in.cluster.Source(namespace).NamespaceLabels(ctx, ring.Spec.NamespaceSelector)
	if err != nil || in.rules.NamespaceInScope(namespace, labelsOf(namespace)) {
		return "", err
	}
	return fmt.Sprintf("namespace %s does not match namespaceSelector %s", namespace, metav1.FormatLabelSelector(ring.Spec.NamespaceSelector)), nil
}

func (in *inquiry) reason(goal stamp.Goal) string {
	switch res := in.obj.Resource; {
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
		return "its labels do not match objectSelector " + metav1.FormatLabelSelector(in.rules.Ring.Spec.ObjectSelector)
	default:
		return "it names no owner (" + strings.Join(in.waysToNameAnOwner(), ", or ") + "), and whenUnowned is Ignore"
	}
}

func (in *inquiry) waysToNameAnOwner() (ways []string) {
	for _, res := range in.rules.Ring.Spec.Resources {
		if res.GroupResource() != in.obj.Resource.GroupResource() {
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
