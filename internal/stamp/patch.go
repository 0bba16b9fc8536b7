package stamp

import (
	"encoding/json"
	"slices"
	"strings"
)

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// JSONPatch returns the patch that gives the object under admission that metadata, or nil if it has it.
//
// It does not use a library's diff, which would encode and parse both versions of the metadata. That
// makes the webhook's handler 1.5 to 6 times as slow on an object of 100 KB.
func (o *Object) JSONPatch(m Metadata) ([]byte, error) {
	patch := append(mapOperations("labels", o.Labels, m.Labels),
		mapOperations("annotations", o.Annotations, m.Annotations)...)
	if !slices.Equal(o.Finalizers, m.Finalizers) {
		patch = append(patch, setOrRemove("finalizers", m.Finalizers, len(m.Finalizers) > 0))
	}
	if !sameReferences(o.OwnerReferences, m.OwnerReferences) {
		patch = append(patch, setOrRemove("ownerReferences", m.OwnerReferences, len(m.OwnerReferences) > 0))
	}
	if len(patch) == 0 {
		return nil, nil
	}
	return json.Marshal(patch)
}

func mapOperations(field string, from, to map[string]string) (patch []operation) {
	// An entry can be added only to a map that exists.
	if len(from) == 0 && len(to) > 0 {
		return []operation{setOrRemove(field, to, true)}
	}
	for _, key := range changedKeys(from, to) {
		value, kept := to[key]
		patch = append(patch, setOrRemove(field+"/"+pointerEscaper.Replace(key), value, kept))
	}
	return patch
}

func setOrRemove(field string, value any, set bool) operation {
	if set {
		return operation{Op: "add", Path: "/metadata/" + field, Value: value}
	}
	return operation{Op: "remove", Path: "/metadata/" + field}
}

// MergePatch returns a JSON merge patch that gives a stored object that metadata. A merge patch replaces
// a list whole, so this one carries the resourceVersion and fails if another writer has come between.
// A library's diff is no shorter, and removes the whole map of labels where this removes the last entry.
func (o *Object) MergePatch(m Metadata) ([]byte, error) {
	metadata, labels := map[string]any{"resourceVersion": o.ResourceVersion}, map[string]any{}
	for _, key := range changedKeys(o.Labels, m.Labels) {
		if value, kept := m.Labels[key]; kept {
			labels[key] = value
		} else {
			labels[key] = nil
		}
	}
	if len(labels) > 0 {
		metadata["labels"] = labels
	}
	if !slices.Equal(o.Finalizers, m.Finalizers) {
		metadata["finalizers"] = m.Finalizers
	}
	if !sameReferences(o.OwnerReferences, m.OwnerReferences) {
		metadata["ownerReferences"] = m.OwnerReferences
	}
	return json.Marshal(map[string]any{"metadata": metadata})
}
