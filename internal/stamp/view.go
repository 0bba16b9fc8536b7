package stamp

import (
	"fmt"
	"maps"
)

// Diagnostics are what went wrong in working out an object's stamps.
type Diagnostics struct {
	// Warnings are for the object's author. They can quote the object, so they are not for logs.
	Warnings []string
	// FailedExpressions are the fields of the Ring whose expressions failed on the object.
	FailedExpressions []string
}

func (r *Rules) evaluate(e *expression, obj *Object, d *Diagnostics, consequence string) string {
	value, err := e.eval(r.view(obj))
	if err != nil {
		d.FailedExpressions = append(d.FailedExpressions, e.path)
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s failed, %s: %v", e.path, consequence, err))
	}
	return value
}

// view is the object as expressions see it: only what is the same at admission and ever after
// unless a user changes it. Otherwise stamping an object could change its key.
func (r *Rules) view(obj *Object) map[string]any {
	metadata := map[string]any{
		"labels":      r.withoutStamps(obj.Labels),
		"annotations": r.withoutStamps(obj.Annotations),
	}
	for name, value := range map[string]string{"name": obj.Name, "generateName": obj.GenerateName, "namespace": obj.Namespace} {
		if value != "" {
			metadata[name] = value
		}
	}
	var references []map[string]any
	for _, ref := range obj.OwnerReferences {
		if !r.isOurs(obj, ref) {
			references = append(references, map[string]any{
				"apiVersion": ref.APIVersion, "kind": ref.Kind, "name": ref.Name, "uid": string(ref.UID),
				"controller": isController(ref),
			})
		}
	}
	metadata["ownerReferences"] = references

	view := make(map[string]any, len(obj.Body)+2)
	maps.Copy(view, obj.Body)
	delete(view, "status")
	view["kind"], view["metadata"] = obj.Resource.Kind, metadata
	return view
}
