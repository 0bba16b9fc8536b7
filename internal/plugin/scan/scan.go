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
	result := Result{Object: obj, Goal: goal, Key: goal.Key}
	if goal.Owner != nil {
		result.Key = w.owners[goal.Claim.ID].key
	}
	step := w.rules.Last(obj, goal)
	result.Desired, result.Optional = step.Meta, step.Optional && !obj.Carries(step.Meta)
	if len(obj.Resource.Dependents) > 0 {
		w.owners[obj.ID()] = &owner{Owner: *w.rules.AsOwner(obj, step), key: result.Key}
	}
	w.visit(result)
	return nil
}

// cycle visits the objects of resources that own one another.
func (w *walk) cycle(ctx context.Context, source Source, resources []*stamp.Resource) error {
	var listed []stamp.ID
	unvisited := map[stamp.ID]*stamp.Object{}
	for _, res := range resources {
		err := source.Each(ctx, res, func(obj *stamp.Object) error {
			listed, unvisited[obj.ID()] = append(listed, obj.ID()), obj
			// Until its visit, an owner is known only to exist.
			w.owners[obj.ID()] = &owner{Owner: stamp.Owner{UID: obj.UID, Deleting: obj.Deleting()}}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, id := range listed {
		chain, err := w.chainFrom(id, unvisited)
		if err != nil {
			return err
		}
		for _, next := range slices.Backward(chain) {
			if err := w.object(unvisited[next]); err != nil {
				return err
			}
			delete(unvisited, next)
		}
	}
	return nil
}

// chainFrom returns an object and its unvisited owners, lowest first. If they lead into a cycle of objects, it cuts
// that, and the chain ends at the cut.
func (w *walk) chainFrom(id stamp.ID, unvisited map[stamp.ID]*stamp.Object) (chain []stamp.ID, _ error) {
	for unvisited[id] != nil {
		if at := slices.Index(chain, id); at >= 0 {
			cut := stamp.CutOf(chain[at:])
			for _, member := range chain[at:] {
				w.owners[member].CutAt = cut
			}
			return chain[:slices.Index(chain, cut)+1], nil
		}
		chain = append(chain, id)
		goal, err := w.goal(unvisited[id])
		if err != nil || goal.Owner == nil {
			return chain, err
		}
		id = goal.Claim.ID
	}
	return chain, nil
}
