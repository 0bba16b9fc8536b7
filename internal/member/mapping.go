package member

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/internal/kube/request"
)

// mappingOf returns the preferred mapping of one of the Ring's resources.
func mappingOf(mapper meta.RESTMapper, resource schema.GroupResource) (*meta.RESTMapping, error) {
	kinds, err := mapper.KindsFor(resource.WithVersion(""))
	if err != nil {
		return nil, err
	}
	// To the mapper, the core group's empty name means any group.
	for _, kind := range kinds {
		if kind.Group == resource.Group {
			return mapper.RESTMapping(kind.GroupKind(), kind.Version)
		}
	}
	return nil, fmt.Errorf("resource %s is not served", resource)
}

// rediscover maps a resource with a new mapper, because Options.Mapper never forgets an API version.
func (m *Member) rediscover(resource schema.GroupResource) (*meta.RESTMapping, error) {
	httpClient := *m.opts.HTTPClient
	httpClient.Timeout = request.Timeout
	mapper, err := apiutil.NewDynamicRESTMapper(m.opts.Config, &httpClient)
	if err != nil {
		return nil, err
	}
	return mappingOf(mapper, resource)
}
