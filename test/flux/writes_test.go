//go:build flux

package flux_test

import (
	"maps"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// follow calls handle with every version of some objects until the test ends. Unlike an informer it never skips
// one: if the watch breaks, the test fails.
func (s *site) follow(list client.ObjectList, namespace string, handle func(client.Object)) {
	s.t.Helper()
	w, err := s.Client.Watch(s.t.Context(), list, client.InNamespace(namespace))
	testbed.Must(s.t, err)
	done := make(chan struct{})
	s.t.Cleanup(func() { w.Stop(); <-done })
	go func() {
		defer close(done)
		for event := range w.ResultChan() {
			if event.Type == watch.Error {
				break
			}
			handle(event.Object.(client.Object))
		}
		if s.t.Context().Err() == nil {
			s.t.Error("a watch ended early")
		}
	}()
}

// writes counts the stored changes of objects, and those among them that changed a label.
type writes struct {
	all, ofLabels atomic.Int64
	// reconciled has the namespace/name of each object that has had a change of another kind.
	reconciled sync.Map
}

func (s *site) countWrites(namespace string, kinds ...schema.GroupVersionKind) *writes {
	s.t.Helper()
	w := &writes{}
	for _, kind := range kinds {
		list, seen := &metav1.PartialObjectMetadataList{}, map[types.UID]map[string]string{}
		list.SetGroupVersionKind(kind)
		s.follow(list, namespace, func(obj client.Object) {
			if before, known := seen[obj.GetUID()]; known {
				w.all.Add(1)
				if !maps.Equal(before, obj.GetLabels()) {
					w.ofLabels.Add(1)
				} else {
					w.reconciled.Store(client.ObjectKeyFromObject(obj).String(), true)
				}
			}
			seen[obj.GetUID()] = obj.GetLabels()
		})
	}
	return w
}
