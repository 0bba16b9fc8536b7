package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SetCondition sets one condition on an object of any kind, and reports whether the object changed.
// The transition time changes only with the condition's status. Given metadata only, it reads the
// object first. After a write, obj is the object as the API server now has it.
func (p *StatusPatcher) SetCondition(
	ctx context.Context, obj client.Object, condition metav1.Condition,
) (changed bool, err error) {
	if condition.Type == "" {
		return false, errors.New("the condition has no type")
	}
	kind, err := p.client.GroupVersionKindFor(obj)
	if err != nil {
		return false, err
	}
	if example, builtIn := builtInExample(kind); builtIn {
		if _, hasConditions := conditionsMergeKey(example); !hasConditions {
			return false, fmt.Errorf("%w: a %s has no status.conditions", ErrStatusUnsupported, kind.Kind)
		}
	}
	before, err := p.fullObject(ctx, kind, obj)
	if err != nil {
		return false, err
	}
	if !unstructuredStatus(before).takesConditions() {
		return false, fmt.Errorf("%w: the status.conditions of this %s is not a list of conditions",
			ErrStatusUnsupported, kind.Kind)
	}
	conditions, changed, err := withCondition(unstructuredStatus(before).conditions(), condition)
	if err != nil || !changed {
		return false, err
	}
	after := before.DeepCopy()
	fields := unstructuredStatus(after)
	fields[conditionsField], after.Object["status"] = conditions, map[string]any(fields)
	if err := p.Patch(ctx, before, after); err != nil {
		return false, err
	}
	// A write changes nothing if the kind's schema prunes the fields that differ.
	return after.GetResourceVersion() != before.GetResourceVersion(), overwrite(obj, after)
}

// fullObject returns obj as unstructured. It reads the object if obj has only metadata.
func (p *StatusPatcher) fullObject(
	ctx context.Context, kind schema.GroupVersionKind, obj client.Object,
) (*unstructured.Unstructured, error) {
	if _, metadataOnly := obj.(*metav1.PartialObjectMetadata); !metadataOnly {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
		full := &unstructured.Unstructured{Object: fields}
		full.SetGroupVersionKind(kind)
		return full, err
	}
	full, err := p.reread(ctx, kind, obj)
	if err == nil && p.strict && full.GetResourceVersion() != obj.GetResourceVersion() {
		err = apierrors.NewConflict(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, obj.GetName(),
			errors.New("it has changed since it was read"))
	}
	return full, err
}

// withCondition returns the conditions with one set, and whether they differ.
func withCondition(conditions []any, condition metav1.Condition) ([]any, bool, error) {
	if condition.LastTransitionTime.IsZero() {
		condition.LastTransitionTime = metav1.Now()
	}
	want, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&condition)
	if err != nil {
		return nil, false, err
	}
	at := indexOfType(conditions, condition.Type)
	if at < 0 {
		return append(slices.Clone(conditions), want), true, nil
	}
	have := conditions[at].(map[string]any)
	if since := have["lastTransitionTime"]; since != nil && have["status"] == want["status"] {
		want["lastTransitionTime"] = since
	}
	same := func(field string) bool {
		value, _ := have[field].(string) // Some kinds omit a field that is empty.
		return value == want[field]
	}
	// Most built-in kinds drop observedGeneration, so it is compared only if it was stored.
	generation, keepsGeneration := have["observedGeneration"].(int64)
	if same("status") && same("reason") && same("message") &&
		(!keepsGeneration || generation == condition.ObservedGeneration) {
		return conditions, false, nil
	}
	conditions = slices.Clone(conditions)
	conditions[at] = want
	return conditions, true, nil
}
