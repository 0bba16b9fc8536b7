// Package scan lists a Ring's objects and works out the stamps that each should have. It writes nothing.
// To bound its memory, it keeps a small record of each object that can be an owner, and none of the others.
// Only the objects of one cycle of resources are held whole, until all of them have been listed.
package scan

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Source lists the objects of a cluster, or of a set of manifests.
type Source interface {
	Each(ctx context.Context, res *stamp.Resource, visit func(*stamp.Object) error) error
	// NamespaceLabels returns a look-up of namespaces' labels, to be matched against selector.
	NamespaceLabels(ctx context.Context, selector *metav1.LabelSelector) (func(name string) map[string]string, error)
}

// Result is the desired state of one object.
type Result struct {
	Object *stamp.Object
	Goal   stamp.Goal
	// Desired is the object's metadata once any drain has been answered and the backfill has stamped it.
	Desired stamp.Metadata
	// Optional is whether the backfill would rather leave the object as it is than change more than its metadata.
	Optional bool
	// Key is the partition key of the object's topmost owner, or else its own. It is empty if there is none.
	Key string
}

// Name returns the FormatName of an object.
func Name(obj *stamp.Object) string { return FormatName(obj.Resource.Kind, obj.Namespace, obj.Name) }

// FormatName returns "Kind/name", followed by "in namespace" if there is one.
func FormatName(kind, namespace, name string) string {
	if namespace != "" {
		name += " in " + namespace
	}
	return kind + "/" + name
}

// SharesUnstamped reports whether every member on the Go library caches those objects of a resource that have no
// partition.
func SharesUnstamped(ring *v1alpha1.Ring, res *stamp.Resource) bool {
	return ring.DeletionTimestamp == nil && ring.Spec.Members.Type == v1alpha1.MembersLeases &&
		slices.ContainsFunc(ring.Spec.Resources, func(spec v1alpha1.Resource) bool {
			return spec.GroupResource() == res.GroupResource() && spec.SharesUnstamped()
		})
}

type owner struct {
	stamp.Owner
	key string
	// unvisited is set for an object of a cycle of resources, from its listing until its visit.
	unvisited *stamp.Object
	// chained is whether chainFrom has reached the object.
	chained bool
}

// Walk visits every object of the rules' resources, each after the owner that it follows.
func Walk(ctx context.Context, rules stamp.Stamper, source Source, visit func(Result)) error {
	w := &walk{
		rules: rules, visit: visit, labelsOf: func(string) map[string]string { return nil }, owners: map[stamp.ID]*owner{},
	}
	if selector := rules.Ring.Spec.NamespaceSelector; selector != nil {
		var err error
		w.labelsOf, err = source.NamespaceLabels(ctx, selector)
		if err != nil {
			return err
		}
	}
	for _, res := range rules.Resources {
		var err error
		switch {
		case len(res.Cycle) == 0:
			err = source.Each(ctx, res, w.object)
		case res == res.Cycle[0]:
			err = w.cycle(ctx, source, res.Cycle)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type walk struct {
	rules    stamp.Stamper
	visit    func(Result)
	labelsOf func(namespace string) map[string]string
	owners   map[stamp.ID]*owner
}

func (w *walk) goal(obj *stamp.Object) (stamp.Goal, error) {
	if obj.Namespace != "" && !w.rules.NamespaceInScope(obj.Namespace, w.labelsOf(obj.Namespace)) {
		return stamp.Goal{}, nil
	}
	return w.rules.Goal(obj, func(claim stamp.Claim) (*stamp.Owner, error) {
		if found := w.owners[claim.ID]; found != nil {
			return &found.Owner, nil
		}
		return nil, nil
	})
}

// object visits an object whose owner has been visited.
func (w *walk) object(obj *stamp.Object) error {
	goal, err := w.goal(obj)
	if err != nil {
		return err
	}
	if asOwner := w.visitWith(obj, goal); len(obj.Resource.Dependents) > 0 {
		w.owners[obj.ID()] = new(asOwner)
	}
	return nil
}

// visitWith visits an object, and returns what its dependents need to know of it.
func (w *walk) visitWith(obj *stamp.Object, goal stamp.Goal) owner {
	result := Result{Object: obj, Goal: goal, Key: goal.Key}
	if goal.Owner != nil {
		result.Key = w.owners[goal.Claim.ID].key
	}
	step := w.rules.Last(obj, goal)
	result.Desired, result.Optional = step.Meta, step.Optional && !obj.Carries(step.Meta)
	asOwner := owner{Owner: *w.rules.AsOwner(obj, step), key: result.Key}
	w.visit(result)
	return asOwner
}
