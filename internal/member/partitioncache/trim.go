package partitioncache

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/pages"
)

// trimWith has each listed object transformed as it arrives, so that a list never holds what the store would drop. The
// informer transforms it again, as client-go does with the objects of a streamed list.
func (w *partitionWatch) trimWith(transform toolscache.TransformFunc) {
	trim := pages.Trim(func(item pages.Item) (runtime.Object, int, error) {
		obj, err := w.decode(item)
		if err != nil {
			return nil, 0, err
		}
		name, version := client.ObjectKeyFromObject(obj), obj.GetResourceVersion()
		result, err := transform(obj)
		trimmed, ok := result.(client.Object)
		if err == nil && ok && reflect.TypeOf(trimmed) == reflect.TypeOf(obj) &&
			client.ObjectKeyFromObject(trimmed) == name && trimmed.GetResourceVersion() == version {
			return trimmed, 0, nil
		}
		// The merger could not use that result, so the transform is left to the informer.
		obj, err = w.decode(item)
		return obj, 0, err
	})
	w.trim.Store(&trim)
}

// decode returns an item as controller-runtime's own list would have it.
func (w *partitionWatch) decode(item pages.Item) (client.Object, error) {
	obj := w.newObject()
	kind := obj.GetObjectKind().GroupVersionKind()
	switch obj := obj.(type) {
	case *metav1.PartialObjectMetadata:
		defer obj.SetGroupVersionKind(kind)
		return obj, item.Into(obj)
	case *unstructured.Unstructured:
		// The items of a built-in kind do not name it, and an Unstructured refuses to decode those.
		defer obj.SetGroupVersionKind(kind)
		return obj, utiljson.Unmarshal(item.Bytes, &obj.Object)
	default:
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		return obj, item.Into(obj)
	}
}
