package objects

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/kube/managed"
	"github.com/signet-k8s/signet/internal/kube/pick"
	"github.com/signet-k8s/signet/internal/stamp"
)

// conditionFields are all that it takes to write a condition. The rest of a status can be as large as any spec.
var conditionFields = pick.Fields{"apiVersion": nil, "kind": nil, "metadata": nil, "status": {"conditions": nil}}

// Conditions reads an object's metadata and status.conditions, in the version in which it is written. It fails with a
// conflict if the object changed since it was read.
func (c *Client) Conditions(ctx context.Context, obj *stamp.Object) (*unstructured.Unstructured, error) {
	whole, err := c.whole(ctx, obj)
	if err != nil {
		return nil, err
	}
	picked := &unstructured.Unstructured{}
	return picked, picked.UnmarshalJSON(conditionFields.From(whole))
}

// OnlyConditions is middleware for a client that writes conditions. It trims each object in a response to what
// Conditions returns, before the client decodes it.
func OnlyConditions(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err != nil || response.StatusCode != http.StatusOK ||
			response.Header.Get("Content-Type") != runtime.ContentTypeJSON {
			return response, err
		}
		defer response.Body.Close()
		var whole strings.Builder
		if _, err := io.Copy(&whole, response.Body); err != nil {
			return nil, err
		}
		picked := *response
		picked.Body, picked.ContentLength = io.NopCloser(bytes.NewReader(conditionFields.From(whole.String()))), -1
		return &picked, nil
	})
}

// FindCondition returns the index of a condition, or -1, and the number of the object's conditions.
func FindCondition(whole *unstructured.Unstructured, conditionType string) (at, of int) {
	all := ConditionTypes(whole)
	return slices.Index(all, conditionType), len(all)
}

// ConditionTypes returns the type of each of an object's conditions, or nothing for an item that has none. If
// status.conditions is no list, it counts as one such item.
func ConditionTypes(whole *unstructured.Unstructured) (all []string) {
	field, _, _ := unstructured.NestedFieldNoCopy(whole.Object, "status", "conditions")
	conditions, isList := field.([]any)
	if field != nil && !isList {
		return []string{""}
	}
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		conditionType, _ := condition["type"].(string)
		all = append(all, conditionType)
	}
	return all
}

// RemoveCondition takes a condition off an object that has it, and returns the object with its new
// resourceVersion. It fails with a conflict if the object changed since it was read. If it is optional, it can fail as
// Check does.
func (c *Client) RemoveCondition(
	ctx context.Context, obj *stamp.Object, conditionType string, optional bool,
) (*stamp.Object, error) {
	target, err := c.Target(ctx, obj.Resource)
	if err != nil || !obj.Resource.HasStatus || target.LacksStatus {
		return obj, err
	}
	whole, err := c.Conditions(ctx, obj)
	if err != nil || mayLoseFields(target, whole.GetManagedFields()) {
		return obj, err
	}
	stored := meta.AsPartialObjectMetadata(whole)
	listMerges := len(managed.Owners(stored.ManagedFields, managed.Condition(conditionType))) > 0
	if at, _ := FindCondition(whole, conditionType); at >= 0 {
		stored, err = c.patchStatus(ctx, obj, operation{Op: "remove", Path: fmt.Sprintf("/status/conditions/%d", at)})
		if err != nil {
			return nil, err
		}
	}
	patched := *obj // Others may be reading obj.
	patched.ResourceVersion = stored.ResourceVersion
	if listMerges || !slices.Contains(managed.Owners(stored.ManagedFields, managed.Conditions), FieldManager) {
		return &patched, nil
	}

	// While Signet owns an atomic list, the operator's server-side apply of it conflicts.
	if err := c.Check(ctx, &patched, stamp.Step{Meta: obj.Metadata(), Optional: optional}); err != nil {
		return nil, err
	}
	stored, err = c.disclaim(ctx, obj, stored, managed.Conditions)
	if err != nil {
		return nil, err
	}
	// Another writer may have come between, and the caller must not write over what it did.
	if latest, _ := Convert(obj.Resource, stored); !latest.Carries(obj.Metadata()) || latest.Generation != obj.Generation {
		return nil, changedSinceRead(obj)
	}
	patched.ResourceVersion = stored.ResourceVersion
	return &patched, nil
}

func changedSinceRead(obj *stamp.Object) error {
	return apierrors.NewConflict(obj.Resource.GroupResource(), obj.Name, errors.New("it has changed since it was read"))
}

// MoveFirstConditionLast returns the object's new resourceVersion. It fails with a conflict if the
// object changed since it was read.
func (c *Client) MoveFirstConditionLast(ctx context.Context, obj *stamp.Object) (string, error) {
	stored, err := c.patchStatus(ctx, obj, operation{
		Op: "move", From: "/status/conditions/0", Path: "/status/conditions/-",
	})
	if err != nil {
		return "", err
	}
	return stored.ResourceVersion, nil
}

// operation is part of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	From  string `json:"from,omitempty"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

func (c *Client) patchStatus(
	ctx context.Context, obj *stamp.Object, change operation,
) (*metav1.PartialObjectMetadata, error) {
	patch, err := json.Marshal([]operation{
		{Op: "replace", Path: "/metadata/resourceVersion", Value: obj.ResourceVersion}, change,
	})
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, obj, types.JSONPatchType, patch, "status")
}
