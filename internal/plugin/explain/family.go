package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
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

	uid types.UID
}

// findDependents lists owners before their dependents, so it need keep only the family.
func (in *inquiry) findDependents(ctx context.Context) error {
	family := map[types.UID]*stamp.Resource{in.obj.UID: in.obj.Resource}
	below := map[types.UID][]Dependent{}
	descendants := in.obj.Resource.Descendants()
	for _, res := range in.rules.Resources {
		if !slices.Contains(descendants, res) {
			continue
		}
		err := in.cluster.Objects.EachMetadata(ctx, res, in.obj.Namespace, "", func(obj *stamp.Object) error {
			for _, ref := range obj.OwnerReferences {
				// Matching the kind too rules out cycles, since the Ring's resources form none.
				if owner := family[ref.UID]; owner != nil && owner == res.OwnerFor(ref) {
					family[obj.UID], below[ref.UID] = res, append(below[ref.UID], in.dependent(obj))
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("listing %s: %w", res.GroupResource(), err)
		}
	}
	for _, dependents := range below {
		for i := range dependents {
			dependents[i].Dependents = below[dependents[i].uid]
		}
	}
	in.Dependents = below[in.obj.UID]
	return nil
}

func (in *inquiry) dependent(obj *stamp.Object) Dependent {
	d := Dependent{Kind: obj.Resource.Kind, Name: obj.Name, Deleting: obj.Deleting(), Paused: lifecycle.IsPaused(obj), uid: obj.UID}
	if obj.Namespace != in.obj.Namespace {
		d.Namespace = obj.Namespace
	}
	if d.Deleting {
		d.Finalizers = obj.Finalizers
	}
	return d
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
	case in.rules.Ring.Spec.Members.Type != v1alpha1.MembersBuiltin:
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
