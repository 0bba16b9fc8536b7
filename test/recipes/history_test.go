//go:build recipes

package recipes_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// history has what became of the Ring's objects and of all Secrets.
type history struct {
	mu sync.Mutex
	// stamps has the Ring's labels with which each of its objects was created.
	stamps map[types.UID]map[string]string
	// faults has the deletions of the Ring's objects, and the changes of their stamps.
	faults []string
	// contents has each Secret's successive data. A deletion is an empty entry.
	contents map[client.ObjectKey][]string
}

func (s *site) recordHistory() *history {
	s.t.Helper()
	h := &history{stamps: map[types.UID]map[string]string{}, contents: map[client.ObjectKey][]string{}}
	s.follow(&corev1.SecretList{}, h.seeSecret)
	for _, resource := range s.ring().Spec.Resources {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(s.kindOf(resource.GroupResource()))
		s.follow(list, h.seeStamps)
	}
	return h
}

func (s *site) kindOf(resource schema.GroupResource) schema.GroupVersionKind {
	s.t.Helper()
	kind, err := s.Client.RESTMapper().KindFor(resource.WithVersion(""))
	testbed.Must(s.t, err)
	return kind
}

// follow passes on every change until the test ends, and fails the test if it cannot.
func (s *site) follow(list client.ObjectList, see func(watch.EventType, client.Object)) {
	s.t.Helper()
	fromCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	w, err := s.Client.Watch(s.t.Context(), list, fromCache)
	testbed.Must(s.t, err)
	var following sync.WaitGroup
	s.t.Cleanup(following.Wait)
	following.Go(func() {
		for event := range w.ResultChan() {
			if obj, ok := event.Object.(client.Object); ok {
				see(event.Type, obj)
			}
		}
		if s.t.Context().Err() == nil {
			s.t.Errorf("the watch of %T ended early", list)
		}
	})
}

func (h *history) seeSecret(change watch.EventType, obj client.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key, data := client.ObjectKeyFromObject(obj), fmt.Sprintf("%s", obj.(*corev1.Secret).Data)
	if change == watch.Deleted {
		data = ""
	}
	h.contents[key] = slices.Compact(append(h.contents[key], data))
}

func (h *history) seeStamps(change watch.EventType, obj client.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	stamps := maps.Clone(obj.GetLabels())
	maps.DeleteFunc(stamps, func(key, _ string) bool { return !strings.Contains(key, "signet.dev/") })
	switch first := h.stamps[obj.GetUID()]; {
	case change == watch.Added:
		h.stamps[obj.GetUID()] = stamps
	case change == watch.Deleted:
		h.faults = append(h.faults, obj.GetName()+" was deleted")
	case !maps.Equal(first, stamps):
		h.faults = append(h.faults, fmt.Sprintf("the stamps of %s went from %v to %v", obj.GetName(), first, stamps))
	}
}

// check fails unless each subject's Secrets were written once for each version, and the Ring's objects were neither
// deleted nor relabelled.
func (h *history) check(subjects []*subject) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.faults) > 0 || len(h.stamps) == 0 {
		return fmt.Errorf("among %d objects: %s", len(h.stamps), strings.Join(h.faults, "; "))
	}
	for _, sub := range subjects {
		for _, key := range sub.secrets {
			if got := len(h.contents[key]); got != sub.version() {
				return fmt.Errorf("the Secret %s was written or deleted %d times for %d versions", key, got, sub.version())
			}
		}
	}
	return nil
}
