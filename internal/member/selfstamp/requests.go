package selfstamp

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/signet-k8s/signet/internal/kube/apipath"
)

// withoutTemplates are resources that are written often, can be large, and have no labels but their own.
var withoutTemplates = []schema.GroupResource{{Resource: "configmaps"}, {Resource: "secrets"}}

// MayHaveCopies reports whether a write needs LeaveOut.
func MayHaveCopies(write *http.Request, target apipath.Target) bool {
	return !target.IsSubresource && write.Method != http.MethodDelete &&
		!slices.Contains(withoutTemplates, target.Resource)
}

// ReadStored finds the object that a write is for, by a read of the write's own path.
func ReadStored(next http.RoundTripper, write *http.Request) Stored {
	return func(needed bool) (stored fields) {
		if !needed || write.Method == http.MethodPost {
			return nil
		}
		read := write.Clone(write.Context())
		read.Method, read.Body, read.GetBody, read.ContentLength, read.URL.RawQuery = http.MethodGet, nil, nil, 0, ""
		read.Header.Set("Accept", runtime.ContentTypeJSON)
		read.Header.Del("Accept-Encoding")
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

// WithoutTerms leaves a Ring's stamps out of a selector, which must be for a resource that the Ring does not stamp. A
// controller has copied them from a parent, and would find none of the Pods that it has made. A selector with nothing
// else stays as it is.
func WithoutTerms(ring string, selector labels.Selector) labels.Selector {
	requirements, _ := selector.Requirements()
	others := slices.DeleteFunc(slices.Clone(requirements), func(r labels.Requirement) bool {
		isEquality := r.Operator() == selection.Equals || r.Operator() == selection.DoubleEquals ||
			r.Operator() == selection.In
		return strings.HasPrefix(r.Key(), ring+".") && IsStamp(r.Key()) && isEquality
	})
	if len(others) == 0 || len(others) == len(requirements) {
		return selector
	}
	return labels.NewSelector().Add(others...)
}

// WithoutTermsInQuery is WithoutTerms for a request.
func WithoutTermsInQuery(ring string, req *http.Request) *http.Request {
	query := req.URL.Query()
	selector, err := labels.Parse(query.Get("labelSelector"))
	if err != nil || selector.Empty() {
		return req
	}
	query.Set("labelSelector", WithoutTerms(ring, selector).String())
	req = req.Clone(req.Context())
	req.URL.RawQuery = query.Encode()
	return req
}
