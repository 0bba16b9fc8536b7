package lifecycle

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const conditionsField = "conditions"

// status is an object's status, unstructured. It is never nil.
type status map[string]any

func (s status) conditions() []any {
	conditions, _ := s[conditionsField].([]any)
	return conditions
}

// takesConditions is false if status.conditions holds something else, which adding a condition would corrupt.
func (s status) takesConditions() bool {
	conditions, isList := s[conditionsField].([]any)
	return s[conditionsField] == nil || (isList && indexOfType(conditions, "") < 0)
}

func conditionType(condition any) string {
	fields, _ := condition.(map[string]any)
	name, _ := fields["type"].(string)
	return name
}

func indexOfType(conditions []any, name string) int {
	return slices.IndexFunc(conditions, func(condition any) bool { return conditionType(condition) == name })
}

func unstructuredStatus(u *unstructured.Unstructured) status {
	if fields, ok := u.Object["status"].(map[string]any); ok && fields != nil {
		return fields
	}
	return status{}
}

// statusOf returns obj's status without the fields that a built-in kind drops, which would cause a patch on every pass.
func statusOf(obj client.Object, kind schema.GroupVersionKind) (status, error) {
	source := runtime.Object(obj)
	if u, ok := obj.(*unstructured.Unstructured); ok {
		typed, builtIn := builtInExample(kind)
		if !builtIn {
			return unstructuredStatus(u), nil
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": u.Object["status"]},
			typed); err != nil {
			return nil, err
		}
		source = typed
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(source)
	return unstructuredStatus(&unstructured.Unstructured{Object: fields}), err
}

// onlyReportChanged is whether two statuses differ, in nothing but conditions and observedGeneration, and the
// new one has no condition that is Unknown. That is how an actuator says that it has only begun.
func onlyReportChanged(before, after client.Object, kind schema.GroupVersionKind) bool {
	if _, metadataOnly := after.(*metav1.PartialObjectMetadata); metadataOnly {
		return false
	}
	from, fromErr := statusOf(before, kind)
	to, toErr := statusOf(after, kind)
	rest := func(s status) status {
		s = maps.Clone(s)
		delete(s, conditionsField)
		delete(s, "observedGeneration")
		return s
	}
	unknown := func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["status"] == string(metav1.ConditionUnknown)
	}
	return fromErr == nil && toErr == nil && !slices.ContainsFunc(to.conditions(), unknown) &&
		!reflect.DeepEqual(from, to) && reflect.DeepEqual(rest(from), rest(to))
}

// builtIns has only the built-in kinds. client-go's global scheme will not do, because programs add their own kinds to
// it.
var builtIns = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	return scheme
})

func builtInExample(kind schema.GroupVersionKind) (runtime.Object, bool) {
	example, err := builtIns().New(kind)
	return example, err == nil
}

// conditionsMergeKey returns the key by which the API server merges a built-in kind's conditions.
func conditionsMergeKey(example runtime.Object) (key string, hasConditions bool) {
	status, _, err := strategicpatch.PatchMetaFromStruct{T: reflect.TypeOf(example)}.LookupPatchMetadataForStruct("status")
	if err != nil {
		return "", false
	}
	_, conditions, err := status.LookupPatchMetadataForSlice(conditionsField)
	return conditions.GetPatchMergeKey(), err == nil
}

// mergesConditions is false for the few kinds whose conditions a strategic patch replaces whole.
func mergesConditions(example runtime.Object) bool {
	key, hasConditions := conditionsMergeKey(example)
	return !hasConditions || key != ""
}

type patchBody struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   any               `json:"status,omitempty"`
}

func strategicPatch(precondition metav1.ObjectMeta, example runtime.Object, from, to status) ([]byte, error) {
	// Dropping the field would also drop the conditions that others have added since.
	if len(from.conditions()) > 0 && to.conditions() == nil {
		to = maps.Clone(to)
		to[conditionsField] = []any{}
	}
	// The statuses are copied because the diff sorts lists in place.
	wrap := func(s status) map[string]any {
		return runtime.DeepCopyJSON(map[string]any{"status": map[string]any(s)})
	}
	patch, err := strategicpatch.CreateTwoWayMergeMapPatch(wrap(from), wrap(to), example)
	if err != nil {
		return nil, err
	}
	// Each changed condition is sent whole. Otherwise one that someone has since removed would come back as a fragment.
	changes, _ := patch["status"].(map[string]any)
	for _, change := range status(changes).conditions() {
		if at := indexOfType(to.conditions(), conditionType(change)); at >= 0 {
			maps.Copy(change.(map[string]any), to.conditions()[at].(map[string]any))
		}
	}
	return json.Marshal(patchBody{Metadata: precondition, Status: patch["status"]})
}

// onlyStored returns those of fields that stored also has, at any depth.
func onlyStored(fields, stored map[string]any) map[string]any {
	kept := map[string]any{}
	for name, value := range fields {
		inner, nested := value.(map[string]any)
		if storedInner, ok := stored[name].(map[string]any); ok && nested {
			kept[name] = onlyStored(inner, storedInner)
		} else if _, ok := stored[name]; ok {
			kept[name] = value
		}
	}
	return kept
}

// changedConditions returns the conditions in to that are new, or differ from the one of their type in from.
func changedConditions(from, to []any) []any {
	return slices.DeleteFunc(slices.Clone(to), func(condition any) bool {
		was := indexOfType(from, conditionType(condition))
		return was >= 0 && reflect.DeepEqual(from[was], condition)
	})
}

// mergePatch applies the difference between from and to onto current, the status at that resourceVersion.
func mergePatch(version string, current, from, to status) ([]byte, error) {
	// A merge patch replaces a list whole, so it must hold other writers' conditions too.
	from, merged := maps.Clone(from), maps.Clone(to)
	if !reflect.DeepEqual(from.conditions(), to.conditions()) {
		merged[conditionsField] = mergeConditions(current.conditions(), from.conditions(), to.conditions())
		delete(from, conditionsField)
	}
	diff, err := client.MergeFrom(&unstructured.Unstructured{Object: from}).
		Data(&unstructured.Unstructured{Object: merged})
	if err != nil {
		return nil, err
	}
	return json.Marshal(patchBody{Metadata: metav1.ObjectMeta{ResourceVersion: version}, Status: json.RawMessage(diff)})
}

// mergeConditions applies the difference between from and to onto current, by type, as a strategic merge patch would.
func mergeConditions(current, from, to []any) []any {
	merged := slices.DeleteFunc(append([]any{}, current...), func(condition any) bool {
		return indexOfType(from, conditionType(condition)) >= 0 && indexOfType(to, conditionType(condition)) < 0
	})
	for _, condition := range changedConditions(from, to) {
		if at := indexOfType(merged, conditionType(condition)); at >= 0 {
			merged[at] = condition
		} else {
			merged = append(merged, condition)
		}
	}
	return merged
}
