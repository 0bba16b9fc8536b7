package stamp

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// JSONPatch returns the operations that give the object under admission that metadata.
func (o *Object) JSONPatch(m Metadata) []jsonpatch.Operation {
	ops := mapOperations("/metadata/labels", o.Labels, m.Labels)
	ops = append(ops, mapOperations("/metadata/annotations", o.Annotations, m.Annotations)...)
	if !slices.Equal(o.Finalizers, m.Finalizers) {
		ops = append(ops, listOperation("/metadata/finalizers", m.Finalizers))
	}
	if !sameReferences(o.OwnerReferences, m.OwnerReferences) {
		ops = append(ops, listOperation("/metadata/ownerReferences", m.OwnerReferences))
	}
	return ops
}

func mapOperations(path string, from, to map[string]string) []jsonpatch.Operation {
	if len(from) == 0 && len(to) > 0 {
		return []jsonpatch.Operation{jsonpatch.NewOperation("add", path, to)}
	}
	var ops []jsonpatch.Operation
	changes := mapChanges(from, to)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		pointer := path + "/" + pointerEscaper.Replace(key)
		if value := changes[key]; value != nil {
			ops = append(ops, jsonpatch.NewOperation("add", pointer, *value))
		} else {
			ops = append(ops, jsonpatch.NewOperation("remove", pointer, nil))
		}
	}
	return ops
}

func listOperation[T string | metav1.OwnerReference](path string, list []T) jsonpatch.Operation {
	if len(list) == 0 {
		return jsonpatch.NewOperation("remove", path, nil)
	}
	return jsonpatch.NewOperation("add", path, list)
}

// MergePatch returns a JSON merge patch that gives a stored object that metadata. It applies only
// to the version that was read, which keeps others' changes to the two lists safe.
func (o *Object) MergePatch(m Metadata) ([]byte, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string                   `json:"resourceVersion"`
			Labels          map[string]*string       `json:"labels,omitempty"`
			Finalizers      *[]string                `json:"finalizers,omitempty"`
			OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = o.ResourceVersion
	patch.Metadata.Labels = mapChanges(o.Labels, m.Labels)
	if !slices.Equal(o.Finalizers, m.Finalizers) {
		patch.Metadata.Finalizers = &m.Finalizers
	}
	if !sameReferences(o.OwnerReferences, m.OwnerReferences) {
		patch.Metadata.OwnerReferences = &m.OwnerReferences
	}
	return json.Marshal(patch)
}

// mapChanges returns the new value of each key that differs, nil for one that is gone.
func mapChanges(from, to map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key := range from {
		if _, kept := to[key]; !kept {
			changes[key] = nil
		}
	}
	for key, value := range to {
		if old, ok := from[key]; !ok || old != value {
			changes[key] = new(value)
		}
	}
	return changes
}
