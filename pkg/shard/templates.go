package shard

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/member/selfstamp"
)

// storedObject finds the object that a write is for in the cache, or else by a read.
func (m *Member) storedObject(
	next http.RoundTripper, write *http.Request, resource schema.GroupResource, name types.NamespacedName,
) selfstamp.Stored {
	return func(needed bool) (stored map[string]any) {
		if name.Name == "" {
			return nil
		}
		cached := m.cache.Stored(resource, name)
		if _, onlyMetadata := cached.(*metav1.PartialObjectMetadata); cached != nil && !onlyMetadata {
			// Without it, every stamp is left out.
			stored, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(cached.DeepCopyObject())
			return stored
		}
		return selfstamp.ReadStored(next, write)(needed)
	}
}

// withoutStampTerms leaves this Ring's stamps out of a selector for a resource that it does not stamp.
func (m *Member) withoutStampTerms(resource schema.GroupResource, selector labels.Selector) labels.Selector {
	if selector == nil || m.stamps(resource) {
		return selector
	}
	return selfstamp.WithoutTerms(m.ring, selector)
}

func (m *Member) stamps(resource schema.GroupResource) bool {
	ring := m.membership.Tracker.Snapshot().Ring
	return ring != nil && ring.Spec.Resource(resource) != nil
}
