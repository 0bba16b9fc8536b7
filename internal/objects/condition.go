package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/stamp"
)

// Whole reads all of an object. It fails with a conflict if the object changed since it was read.
func (c *Client) Whole(ctx context.Context, obj *stamp.Object) (*unstructured.Unstructured, error) {
	whole, err := c.dynamic.Resource(obj.Resource.GroupVersionResource).Namespace(obj.Namespace).Get(ctx, obj.Name, metav1.GetOptions{})
	if err == nil && whole.GetResourceVersion() != obj.ResourceVersion {
		return nil, apierrors.NewConflict(obj.Resource.GroupResource(), obj.Name, errors.New("it has changed since it was read"))
	}
	return whole, err
}

// FindCondition returns the index of a condition, or -1, and the number of the object's conditions.
func FindCondition(whole *unstructured.Unstructured, conditionType string) (at, of int) {
	field, _, _ := unstructured.NestedFieldNoCopy(whole.Object, "status", "conditions")
	conditions, _ := field.([]any) // Any other shape has none of ours.
	return slices.IndexFunc(conditions, func(item any) bool {
		condition, ok := item.(map[string]any)
		return ok && condition["type"] == conditionType
	}), len(conditions)
}

// RemoveCondition takes a condition off an object that has it, and returns the object with its new
// resourceVersion. It fails with a conflict if the object changed since it was read.
func (c *Client) RemoveCondition(ctx context.Context, obj *stamp.Object, conditionType string) (*stamp.Object, error) {
	if !obj.Resource.HasStatus {
		return obj, nil
	}
	whole, err := c.Whole(ctx, obj)
	if err != nil {
		return nil, err
	}
	at, _ := FindCondition(whole, conditionType)
	if at < 0 {
		return obj, nil
	}
	patched := *obj // Others may be reading obj.
	patched.ResourceVersion, err = c.patchStatus(ctx, obj.Resource, whole, operation{Op: "remove", Path: fmt.Sprintf("/status/conditions/%d", at)})
	return &patched, err
}

// MoveFirstConditionLast returns the object's new resourceVersion. It fails with a conflict if the
// object changed since it was read.
func (c *Client) MoveFirstConditionLast(ctx context.Context, res *stamp.Resource, whole *unstructured.Unstructured) (string, error) {
	return c.patchStatus(ctx, res, whole, operation{Op: "move", From: "/status/conditions/0", Path: "/status/conditions/-"})
}

// operation is part of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	From  string `json:"from,omitempty"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

func (c *Client) patchStatus(ctx context.Context, res *stamp.Resource, whole *unstructured.Unstructured, change operation) (string, error) {
	patch, err := json.Marshal([]operation{{Op: "replace", Path: "/metadata/resourceVersion", Value: whole.GetResourceVersion()}, change})
	if err != nil {
		return "", err
	}
	patched, err := c.dynamic.Resource(res.GroupVersionResource).Namespace(whole.GetNamespace()).
		Patch(ctx, whole.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: FieldManager}, "status")
	if err != nil {
		return "", err
	}
	return patched.GetResourceVersion(), nil
}
