// Package scan lists a Ring's objects and works out the stamps that each should have. It writes nothing.
// To bound its memory, it keeps a small record of each object that can be an owner, and none of the others.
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

// SharesUnstamped reports whether every member on the Go library caches those objects of a resource that have no partition.
func SharesUnstamped(ring *v1alpha1.Ring, res *stamp.Resource) bool {
	return ring.DeletionTimestamp == nil && ring.Spec.Members.Type == v1alpha1.MembersLeases && slices.ContainsFunc(ring.Spec.Resources, func(spec v1alpha1.Resource) bool {
		return spec.GroupResource() == res.GroupResource() && spec.SharesUnstamped()
	})
}

type owner struct {
	stamp.Owner
	key string
}

// Walk visits every object of the rules' resources, owners first.
func Walk(ctx context.Context, rules stamp.Stamper, source Source, visit func(Result)) error {
	labelsOf := func(string) map[string]string { return nil }
	if selector := rules.Ring.Spec.NamespaceSelector; selector != nil {
		var err error
		if labelsOf, err = source.NamespaceLabels(ctx, selector); err != nil {
			return err
		}
	}
	owners := map[stamp.ID]*owner{}
	find := func(claim stamp.Claim) (*stamp.Owner, error) {
		if found := owners[claim.ID]; found != nil {
			return &found.Owner, nil
		}
		return nil, nil
	}
	for _, res := range rules.Resources {
		err := source.Each(ctx, res, func(obj *stamp.Object) (err error) {
			result := Result{Object: obj}
			if obj.Namespace == "" || rules.NamespaceInScope(obj.Namespace, labelsOf(obj.Namespace)) {
				if result.Goal, err = rules.Goal(obj, find); err != nil {
					return err
				}
			}
			if result.Key = result.Goal.Key; result.Goal.Owner != nil {
				result.Key = owners[result.Goal.Claim.ID].key
			}
			step := rules.Last(obj, result.Goal)
			result.Desired, result.Optional = step.Meta, step.Optional && !obj.Carries(step.Meta)
			if len(res.Dependents) > 0 {
				owners[obj.ID()] = &owner{Owner: *rules.AsOwner(obj, step), key: result.Key}
			}
			visit(result)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
