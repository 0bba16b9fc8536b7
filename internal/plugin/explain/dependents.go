package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

func (e *explainer) findDependents(ctx context.Context) error {
	tree, err := family.Query{Rules: e.rules.Rules, Namespace: e.obj.Namespace}.List(ctx, e.cluster.Objects, e.obj)
	if err == nil {
		e.Dependents = e.dependentsOf(e.obj, tree, sets.New(e.obj.UID))
	}
	return err
}

// dependentsOf shows an object of a cycle of resources only once, so that the tree ends.
func (e *explainer) dependentsOf(
	owner *stamp.Object, tree *family.Tree, shown sets.Set[types.UID],
) (dependents []Dependent) {
	for _, obj := range tree.Dependents(owner) {
		if len(obj.Resource.Cycle) > 0 && shown.Has(obj.UID) {
			continue
		}
		shown.Insert(obj.UID)
		d := Dependent{
			Kind: obj.Resource.Kind, Name: obj.Name, Deleting: obj.Deleting(), Paused: lifecycle.IsPaused(obj),
			Dependents: e.dependentsOf(obj, tree, shown),
		}
		if obj.Namespace != e.obj.Namespace {
			d.Namespace = obj.Namespace
		}
		if d.Deleting {
			d.Finalizers = obj.Finalizers
		}
		dependents = append(dependents, d)
	}
	return dependents
}

// ringFinalizerWaitsFor says what the finalizer that the Ring stamps is waiting for.
func (e *explainer) ringFinalizerWaitsFor() string {
	holder := "a live holder in Ring " + e.Name + ", of which there is none"
	if e.Held {
		holder = "its holder, " + e.Holder.Name
	}
	switch {
	case !e.rules.Members.ServerReconciles:
		return holder + "; only that controller removes it"
	case !e.Held || len(e.Dependents) == 0 || slices.Contains(e.obj.Finalizers, metav1.FinalizerOrphanDependents):
		return holder
	}
	var names []string
	for _, d := range e.Dependents {
		names = append(names, d.Kind+"/"+d.Name)
	}
	limit := "for at most " + cmp.Or(e.obj.Resource.FinalizerTimeout, v1alpha1.DefaultFinalizerTimeout).String()
	if e.obj.Deleting() {
		limit = "until about " + e.obj.Resource.DeletionDeadline(&e.obj.ObjectMeta).UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("its dependents to go (%s), %s", text.Enumerate(names, 3), limit)
}
