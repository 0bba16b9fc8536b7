// Package apipath tells what a request to the API server is for.
package apipath

import (
	"regexp"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// root finds the end of the prefix that a cluster's address may have.
var root = regexp.MustCompile(`/apis?/`)

var pattern = regexp.MustCompile(
	`^/(?:api|apis/([^/]+))/([^/]+)(?:/watch)?(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(/[^/]+)?/?$`,
)

// Target is a collection, or with a name one object.
type Target struct {
	Resource schema.GroupResource
	Version  string
	types.NamespacedName
	IsSubresource bool
}

// Parse reports false for a path that is not a resource's, such as one of discovery.
func Parse(path string) (Target, bool) {
	start := root.FindStringIndex(path)
	if start == nil {
		return Target{}, false
	}
	parts := pattern.FindStringSubmatch(path[start[0]:])
	if parts == nil {
		return Target{}, false
	}
	return Target{
		Resource: schema.GroupResource{Group: parts[1], Resource: parts[4]}, Version: parts[2],
		NamespacedName: types.NamespacedName{Namespace: parts[3], Name: parts[5]}, IsSubresource: parts[6] != "",
	}, true
}
