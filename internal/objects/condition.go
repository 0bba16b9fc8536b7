package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/stamp"
)

// RemoveCondition takes a condition off an object that has it, and updates obj's resourceVersion.
// It fails with a conflict if the object changed since it was read.
func (c *Client) RemoveCondition(ctx context.Context, obj *stamp.Object, conditionType string) error {
	if !obj.Resource.HasStatus {
		return nil
	}
	resource := c.dynamic.Resource(obj.Resource.GroupVersionResource).Namespace(obj.Namespace)
	whole, err := resource.Get(ctx, obj.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if whole.GetResourceVersion() != obj.ResourceVersion {
		return apierrors.NewConflict(obj.Resource.GroupResource(), obj.Name, errors.New("it has changed since it was read"))
	}
	conditions, _, _ := unstructured.NestedSlice(whole.Object, "status", "conditions") // Any other shape has none of ours.
	at := slices.IndexFunc(conditions, func(item any) bool {
		condition, ok := item.(map[string]any)
		return ok && condition["type"] == conditionType
	})
	if at < 0 {
		return nil
	}
	patch, err := json.Marshal([]jsonpatch.Operation{
		jsonpatch.NewOperation("replace", "/metadata/resourceVersion", obj.ResourceVersion),
		jsonpatch.NewOperation("remove", fmt.Sprintf("/status/conditions/%d", at), nil),
	})
	if err != nil {
		return err
	}
	patched, err := resource.Patch(ctx, obj.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: FieldManager}, "status")
	if err != nil {
		return err
	}
	obj.ResourceVersion = patched.GetResourceVersion()
	return nil
}
