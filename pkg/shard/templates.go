package shard

import (
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/signet-k8s/signet/internal/member/selfstamp"
)

// withoutTemplates are resources that are written often, can be large, and have no labels but their own.
var withoutTemplates = []schema.GroupResource{{Resource: "configmaps"}, {Resource: "secrets"}}

// storedObject finds the object that a write is for in the cache, or else by a read of the write's own path.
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
		if !needed {
			return nil
		}
		read := write.Clone(write.Context())
		read.Method, read.Body, read.GetBody, read.ContentLength, read.URL.RawQuery = http.MethodGet, nil, nil, 0, ""
		read.Header.Set("Accept", runtime.ContentTypeJSON)
		response, err := next.RoundTrip(read)
		if err != nil {
			return nil
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK ||
			utiljson.Unmarshal(body, &stored) != nil {
			return nil
		}
		return stored
	}
}

// withoutStampTerms leaves this Ring's stamps out of a selector for a resource that it does not stamp. A controller has
// copied them from a parent, and would find none of the Pods that it has made. A selector with nothing else stays as it
// is.
func (m *Member) withoutStampTerms(resource schema.GroupResource, selector labels.Selector) labels.Selector {
	requirements, _ := orEverything(selector).Requirements()
	isCopied := func(r labels.Requirement) bool {
		return strings.HasPrefix(r.Key(), m.ring+".") && selfstamp.IsStamp(r.Key()) && isEquality(r.Operator())
	}
	if !slices.ContainsFunc(requirements, isCopied) {
		return selector
	}
	others := slices.DeleteFunc(slices.Clone(requirements), isCopied)
	if ring := m.membership.Tracker.Snapshot().Ring; len(others) == 0 ||
		(ring != nil && ring.Spec.Resource(resource) != nil) {
		return selector
	}
	return labels.NewSelector().Add(others...)
}

func (m *Member) withoutStampsInQuery(req *http.Request, resource schema.GroupResource) *http.Request {
	query := req.URL.Query()
	selector, err := labels.Parse(query.Get("labelSelector"))
	if err != nil || selector.Empty() {
		return req
	}
	query.Set("labelSelector", m.withoutStampTerms(resource, selector).String())
	req = req.Clone(req.Context())
	req.URL.RawQuery = query.Encode()
	return req
}
