package stamp

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// ownLabels returns the keys of the labels that only Signet needs. These and the Ring's own finalizer
// are what marks an object as stamped. They come off when it leaves, and so do Signet's references. Creators,
// shard labels and operators' finalizers stay, because others rely on them.
func ownLabels(ring string) []string {
	place := []string{v1alpha1.PartitionLabel(ring), v1alpha1.DrainLabel(ring), v1alpha1.QuarantineLabel(ring)}
	return append(place, v1alpha1.OwnerLabels(ring)...)
}

var ownLabelSuffixes = ownLabels("")

// HasStamps reports whether the object has one of this Ring's own labels, or its own finalizer.
func (r *Rules) HasStamps(obj *Object) bool {
	return slices.ContainsFunc(r.ownLabels, labels.Set(obj.Labels).Has) || slices.Contains(obj.Finalizers, r.ownFinalizer)
}

// RingsOn returns the names of the Rings, existing or not, for which HasStamps is true of an object.
func RingsOn(obj *Object) []string {
	rings := sets.New[string]()
	match := func(name, suffix string) {
		if ring, ok := strings.CutSuffix(name, suffix); ok && len(validation.IsDNS1123Label(ring)) == 0 {
			rings.Insert(ring)
		}
	}
	for key := range obj.Labels {
		for _, suffix := range ownLabelSuffixes {
			match(key, suffix)
		}
	}
	for _, finalizer := range obj.Finalizers {
		match(finalizer, v1alpha1.ObjectFinalizer(""))
	}
	return sets.List(rings)
}

// stampsLabel reports whether this Ring writes a label.
func (r *Rules) stampsLabel(key string) bool {
	return slices.Contains(r.ownLabels, key) || key == r.ShardLabel || key == r.ShardDrainLabel
}

// withoutStamps leaves out the labels or annotations that this Ring or any other may write. Keys, and so
// the partitions of stored objects, depend on what it lets through.
func (r *Rules) withoutStamps(values map[string]string) map[string]string {
	kept := make(map[string]string, len(values))
	for key, value := range values {
		if !r.stampsLabel(key) && key != v1alpha1.AnnotationCreatedBy && !strings.Contains(key, "."+v1alpha1.Domain+"/") {
			kept[key] = value
		}
	}
	return kept
}

// view is the object as expressions see it. It leaves out stamps and whatever the API server sets after admission, or
// stamping an object could change its key.
func (r *Rules) view(obj *Object, body map[string]any) map[string]any {
	metadata := map[string]any{
		"labels":      r.withoutStamps(obj.Labels),
		"annotations": r.withoutStamps(obj.Annotations),
	}
	for name, value := range map[string]string{
		"name": obj.Name, "generateName": obj.GenerateName, "namespace": obj.Namespace,
	} {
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

	view := make(map[string]any, len(body)+2)
	maps.Copy(view, body)
	delete(view, "status")
	view["kind"], view["metadata"] = obj.Resource.Kind, metadata
	return view
}
