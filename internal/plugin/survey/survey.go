// Package survey works out, writing nothing, what a Ring makes of every object. It keeps a few
// words for each object that can be an owner, and nothing of the others.
package survey

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/stamp"
)

// Source is a cluster, or a set of manifests.
type Source interface {
	Each(ctx context.Context, res *stamp.Resource, visit func(*stamp.Object) error) error
	// NamespaceLabels returns a look-up of namespaces' labels, to be matched against selector.
	NamespaceLabels(ctx context.Context, selector *metav1.LabelSelector) (func(name string) map[string]string, error)
}

// Finding is what a Ring makes of one object.
type Finding struct {
	Object *stamp.Object
	Goal   stamp.Goal
	// Rest is its metadata once the backfill and its holder have done their parts.
	Rest stamp.Metadata
	// Key is that of its family's root; empty if it has none.
	Key string
}

// Name returns Kind/name, after the namespace if there is one.
func Name(obj *stamp.Object) string {
	if obj.Namespace == "" {
		return obj.Resource.Kind + "/" + obj.Name
	}
	return fmt.Sprintf("%s/%s in %s", obj.Resource.Kind, obj.Name, obj.Namespace)
}

type owner struct {
	stamp.Owner
	key string
}

// Walk visits every object of the rules' resources, owners first.
func Walk(ctx context.Context, rules stamp.Stamper, source Source, visit func(Finding)) error {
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
			f := Finding{Object: obj}
			if obj.Namespace == "" || rules.NamespaceInScope(obj.Namespace, labelsOf(obj.Namespace)) {
				if f.Goal, err = rules.Goal(obj, find); err != nil {
					return err
				}
			}
			if f.Key = f.Goal.Key; f.Goal.Owner != nil {
				f.Key = owners[f.Goal.Claim.ID].key
			}
			step := rules.Last(obj, f.Goal)
			if f.Rest = step.Meta; len(res.Dependents) > 0 {
				owners[obj.ID()] = &owner{Owner: *rules.AsOwner(obj, step), key: f.Key}
			}
			visit(f)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
