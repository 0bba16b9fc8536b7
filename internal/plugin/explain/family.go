package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/family"
	"github.com/signet-k8s/signet/internal/plugin/text"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// Dependent is an object of the Ring's resources with an ownerReference to the one above it.
type Dependent struct {
	Kind string `json:"kind"`
	// Namespace is set only below a cluster-scoped owner.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Deleting  bool   `json:"deleting,omitempty"`
	Paused    bool   `json:"paused,omitempty"`
	// Finalizers are set only while it is being deleted.
	Finalizers []string    `json:"finalizers,omitempty"`
	Dependents []Dependent `json:"dependents,omitempty"`
}

func (in *inquiry) findDependents(ctx context.Context) error {
	tree, err := family.Query{Rules: in.rules.Rules, Namespace: in.obj.Namespace}.List(ctx, in.cluster.Objects, in.obj)
	if err == nil {
		in.Dependents = in.dependentsOf(in.obj, tree)
	}
	return err
}

func (in *inquiry) dependentsOf(owner *stamp.Object, tree *family.Tree) (dependents []Dependent) {
	for _, obj := range tree.Dependents(owner) {
		d := Dependent{Kind: obj.Resource.Kind, Name: obj.Name, Deleting: obj.Deleting(), Paused: lifecycle.IsPaused(obj), Dependents: in.dependentsOf(obj, tree)}
		if obj.Namespace != in.obj.Namespace {
			d.Namespace = obj.Namespace
		}
		if d.Deleting {
			d.Finalizers = obj.Finalizers
		}
		dependents = append(dependents, d)
	}
	return dependents
}

func (in *inquiry) readCondition() {
	conditions, _, _ := unstructured.NestedSlice(in.obj.Body, "status", "conditions") // Any other shape has none of ours.
	for _, item := range conditions {
		if condition, ok := item.(map[string]any); ok && condition["type"] == v1alpha1.ReconciledCondition(in.Name) {
			in.Condition = fmt.Sprintf("%v: %v", condition["reason"], condition["message"])
		}
	}
}

// finalizerWait says what the finalizer that the Ring stamps is waiting for.
func (in *inquiry) finalizerWait() string {
	holder := "a live holder in Ring " + in.Name + ", of which there is none"
	if in.Held {
		holder = "its holder, " + in.Holder.Name
	}
	switch {
	case !in.rules.Members.ServerReconciles:
		return holder + "; only that controller removes it"
	case !in.Held || len(in.Dependents) == 0 || slices.Contains(in.obj.Finalizers, metav1.FinalizerOrphanDependents):
		return holder
	}
	var names []string
	for _, d := range in.Dependents {
		names = append(names, d.Kind+"/"+d.Name)
	}
	limit := "for at most " + cmp.Or(in.obj.Resource.FinalizerTimeout, v1alpha1.DefaultFinalizerTimeout).String()
	if in.obj.Deleting() {
		limit = "until about " + in.obj.Resource.DeletionDeadline(&in.obj.ObjectMeta).UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("its dependents to go (%s), %s", text.Enumerate(names, 3), limit)
}

func foreignFinalizerWait(name string) string {
	switch name {
	case metav1.FinalizerDeleteDependents:
		return "the garbage collector to delete its dependents"
	case metav1.FinalizerOrphanDependents:
		return "the garbage collector to orphan its dependents"
	default:
		return "the controller that added it"
	}
}
