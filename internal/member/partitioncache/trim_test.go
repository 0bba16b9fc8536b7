package partitioncache

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/pages"
)

func TestAListedObjectIsTransformedIfTheMergerCanUseTheResult(t *testing.T) {
	kind := corev1.SchemeGroupVersion.WithKind("ConfigMap")
	item := pages.Item{Bytes: []byte(`{"metadata":{"name":"a","resourceVersion":"7","annotations":{"bulk":"x"}}}`)}
	examples := []client.Object{&corev1.ConfigMap{}, &metav1.PartialObjectMetadata{}, &unstructured.Unstructured{}}
	for name, c := range map[string]struct {
		then    func(client.Object) (any, error)
		trimmed bool
	}{
		"the same object": {func(obj client.Object) (any, error) { return obj, nil }, true},
		"another type":    {func(client.Object) (any, error) { return &corev1.Secret{}, nil }, false},
		"an error":        {func(obj client.Object) (any, error) { return obj, errors.New("no") }, false},
		"no version": {func(obj client.Object) (any, error) {
			obj.SetResourceVersion("")
			return obj, nil
		}, false},
	} {
		for _, example := range examples {
			example.GetObjectKind().SetGroupVersionKind(kind)
			i := newTestCache(nil).newInformer(&toolscache.ListWatch{}, example, 0, nil).(*informer)
			i.watch.trimWith(func(item any) (any, error) {
				item.(client.Object).SetAnnotations(nil)
				return c.then(item.(client.Object))
			})
			got, _, err := (*i.watch.trim.Load())(item)
			if err != nil {
				t.Fatal(err)
			}
			obj := got.(client.Object)
			_, typed := obj.(*corev1.ConfigMap)
			if obj.GetResourceVersion() != "7" || (len(obj.GetAnnotations()) == 0) != c.trimmed ||
				(!typed && obj.GetObjectKind().GroupVersionKind() != kind) {
				t.Errorf("%s: got %#v", name, obj)
			}
		}
	}
}
