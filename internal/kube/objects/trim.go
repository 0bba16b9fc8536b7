package objects

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/internal/kube/managed"
	"github.com/signet-k8s/signet/internal/stamp"
)

// trimmed is a stamp.Object on its way through a pager or a watch, which take only runtime.Objects. It never changes.
type trimmed struct{ *stamp.Object }

func (trimmed) GetObjectKind() schema.ObjectKind  { return schema.EmptyObjectKind }
func (t *trimmed) DeepCopyObject() runtime.Object { return t }

// bytes estimates the memory that the object takes.
func (t *trimmed) bytes() int {
	const fixed = 1024 // The struct, and its smallest maps.
	return fixed + t.Size() + len(t.EncodedBody)
}

// Convert makes a stamp.Object of a metadata-only object or of one from Watch, sharing its memory.
func Convert(res *stamp.Resource, raw runtime.Object) (*stamp.Object, error) {
	switch raw := raw.(type) {
	case *trimmed:
		return raw.Object, nil
	case *metav1.PartialObjectMetadata:
		return trimMetadata(res, raw.ObjectMeta).Object, nil
	default:
		return nil, fmt.Errorf("%s: unexpected %T", res.GroupResource(), raw)
	}
}

// trimMetadata drops the managedFields, and the annotations on which nothing depends.
func trimMetadata(res *stamp.Resource, m metav1.ObjectMeta) *trimmed {
	obj := &stamp.Object{Resource: res, ObjectMeta: m}
	if res.NamesOwners() && len(obj.OwnerReferences) > 0 {
		obj.UnmanagedOwners = unmanagedOwners(obj)
	}
	obj.ManagedFields, obj.Annotations = nil, nil
	for key, value := range m.Annotations {
		if res.ReadsAnnotation(key) {
			metav1.SetMetaDataAnnotation(&obj.ObjectMeta, key, value)
		}
	}
	return &trimmed{obj}
}

// trimJSON decodes the metadata of a whole object. Of the rest it keeps the fields that an expression reads.
func trimJSON(res *stamp.Resource, json []byte) (*trimmed, error) {
	m, err := metadataOf(json)
	if err != nil {
		return nil, err
	}
	obj := trimMetadata(res, m)
	obj.EncodedBody = res.BodyFields().From(string(json))
	return obj, nil
}

func metadataOf(json []byte) (m metav1.ObjectMeta, _ error) {
	err := utiljson.Unmarshal([]byte(gjson.GetBytes(json, "metadata").Raw), &m)
	return m, err
}

// unmanagedOwners finds none if managedFields have been cleared, because those then show nothing.
func unmanagedOwners(obj metav1.Object) (owners []types.UID) {
	for _, ref := range obj.GetOwnerReferences() {
		// Reading managedFields is slow, so it is left out for a controller and for a reference that has a label.
		if ptr.Deref(ref.Controller, false) ||
			slices.Contains(slices.Collect(maps.Values(obj.GetLabels())), string(ref.UID)) {
			continue
		}
		entries := obj.GetManagedFields()
		if len(entries) > 0 && !slices.ContainsFunc(managed.Owners(entries, managed.Reference(ref)), isOther) {
			owners = append(owners, ref.UID)
		}
	}
	return owners
}

func isOther(manager string) bool { return manager != FieldManager }
