// Package explain says whether one object is in each Ring's scope, and who reconciles it.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Object explains one object. typeName is a resource type in any spelling that kubectl takes.
func Object(ctx context.Context, c *cluster.Cluster, typeName string, key types.NamespacedName) (Report, error) {
	obj, err := c.FindObject(ctx, typeName, key)
	if err != nil {
		return Report{}, err
	}
	// A missing CRD is no error if the object has stamps, because the report then says how to remove them.
	stampedBy := stamp.RingsOn(obj)
	rings, err := c.Rings(ctx)
	if err != nil && (!errors.Is(err, cluster.ErrNoCRD) || len(stampedBy) == 0) {
		return Report{}, err
	}
	report := Report{
		Kind: obj.Resource.Kind, Namespace: obj.Namespace, Name: obj.Name,
		Creator: obj.Annotations[v1alpha1.AnnotationCreatedBy], Rings: []Ring{},
	}
	if obj.Deleting() {
		report.DeletionTimestamp = new(obj.DeletionTimestamp.UTC())
		report.DeletionGracePeriodSeconds = ptr.Deref(obj.DeletionGracePeriodSeconds, 0)
	}
	waits := map[string]string{
		metav1.FinalizerDeleteDependents: "the garbage collector to delete its dependents",
		metav1.FinalizerOrphanDependents: "the garbage collector to orphan its dependents",
	}
	owners := &ownerReader{cluster: c, byUID: map[types.UID]*stamp.Object{}}
	for _, ring := range rings {
		e := &explainer{cluster: c, owners: owners, obj: obj, Ring: Ring{Name: ring.Name}}
		if err := e.run(ctx, &ring); err != nil {
			return Report{}, fmt.Errorf("for Ring %s: %w", ring.Name, err)
		}
		if res := e.obj.Resource; res.Finalizer != "" && e.InScope {
			waits[res.Finalizer] = e.ringFinalizerWaitsFor()
		}
		report.Rings = append(report.Rings, e.Ring)
		stampedBy = slices.DeleteFunc(stampedBy, func(name string) bool { return name == ring.Name })
	}
	for _, gone := range stampedBy {
		waits[v1alpha1.ObjectFinalizer(gone)] = "Ring " + gone + ", which no longer exists"
		report.Problems = append(report.Problems, Problem{
			"It carries stamps of Ring " + gone + ", which does not exist.", "Run kubectl signet cleanup " + gone,
		})
	}
	for _, name := range obj.Finalizers {
		report.Finalizers = append(report.Finalizers, Finalizer{name, cmp.Or(waits[name], "the controller that added it")})
	}
	return report, nil
}

func (e *explainer) run(ctx context.Context, ring *v1alpha1.Ring) error {
	rules, problems := e.cluster.Stamper(ring)
	e.rules = rules
	name := e.obj.Resource.GroupResource()
	res := rules.Resource(name)
	if res == nil {
		switch {
		case ring.DeletionTimestamp != nil:
			e.Reason = ringDeleted
		case len(problems) > 0 && e.listsResource(ring):
			e.Reason = "its entry for " + name.String() + " is invalid"
			e.problemf("Edit the Ring: kubectl edit ring "+ring.Name, "The Ring stamps nothing: %v", problems.ToAggregate())
		default:
			e.Reason = "it does not list " + name.String()
			e.Advice = e.adviseByLineage(ctx, e.obj)
		}
		return nil
	}
	e.readCondition()
	if err := e.useRingResource(ctx, res); err != nil {
		return err
	}

	goal, err := e.computeGoal(ctx)
	known := err == nil && len(problems) == 0
	if err := e.tolerateForbidden(err, "whether it belongs in the Ring"); err != nil {
		return err
	}
	e.InScope = goal.InScope
	if !known {
		if _, stamped := rules.PlaceOf(e.obj.Labels); stamped || err != nil {
			e.InScope, e.Reason = stamped, "going by its labels alone"
		}
	}
	ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady)
	if e.InScope && ready != nil && ready.Status != metav1.ConditionTrue {
		e.problemf("Fix what that names; kubectl signet status "+ring.Name+" shows the rest.",
			"The Ring is not ready, so it stamps nothing: %s", ready.Message)
	}
	if known {
		e.checkStamps(goal)
	}
	if !e.InScope {
		e.Shared = scan.SharesUnstamped(ring, res)
		if known && e.top != nil {
			e.Advice = e.advise(ctx) + e.adviseForLaunchers(ctx, goal)
		}
		return nil
	}
	if err := e.findHolder(ctx); err != nil {
		return err
	}
	e.checkQuarantine()
	return e.tolerateForbidden(e.findDependents(ctx), "what depends on it")
}

// listsResource reports whether the Ring's spec has an entry for the object's resource, even a misspelt one.
func (e *explainer) listsResource(ring *v1alpha1.Ring) bool {
	return slices.ContainsFunc(ring.Spec.Resources, func(res v1alpha1.Resource) bool {
		meant, _ := e.cluster.Catalog.Suggest(res.GroupResource())
		return meant == e.obj.Resource.GroupResource()
	})
}

// useRingResource binds the object to the Ring's resource. It reads it again if expressions need another version.
func (e *explainer) useRingResource(ctx context.Context, res *stamp.Resource) error {
	obj := *e.obj
	if res.NeedsBody() && res.Version != obj.Resource.Version {
		converted, err := e.cluster.Objects.GetUntrimmed(ctx, res.ID(obj.Namespace, obj.Name))
		if err != nil {
			return err
		}
		obj = *cmp.Or(converted, e.obj)
	}
	obj.Resource, e.obj = res, &obj
	return nil
}

// readCondition sets Condition. It ignores a status of any other shape, which cannot hold a condition of Signet's.
func (e *explainer) readCondition() {
	conditions, _, _ := unstructured.NestedSlice(e.obj.Body, "status", "conditions")
	for _, item := range conditions {
		if condition, ok := item.(map[string]any); ok && condition["type"] == v1alpha1.ReconciledCondition(e.Name) {
			e.Condition = fmt.Sprintf("%v: %v", condition["reason"], condition["message"])
		}
	}
}
