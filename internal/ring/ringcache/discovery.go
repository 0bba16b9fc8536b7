package ringcache

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/stamp"
)

// absencePatience is how long discovery must lack a resource that may carry stamps before it counts as
// gone. An API server that is starting can leave one out, and a Ring that believed it would drop its
// webhook, or finish its deletion with finalizers still on the objects.
const absencePatience = 5 * time.Second

// discoveryCache is what discovery last said.
type discoveryCache struct {
	client   discovery.ServerResourcesInterface
	catalog  *discover.Catalog
	readAt   time.Time
	absences map[schema.GroupResource]streak.Streak
	// outdated is set, from any goroutine, when a request has shown that the catalog is wrong.
	outdated atomic.Bool
}

func (d *discoveryCache) refresh(maxAge time.Duration) error {
	if !d.outdated.Swap(false) && d.catalog != nil && time.Since(d.readAt) < maxAge {
		return nil
	}
	catalog, err := discover.Read(d.client)
	if err != nil {
		d.outdated.Store(true) // The old catalog must not be taken to show that a new CRD is missing.
		return err
	}
	d.catalog, d.readAt = catalog, time.Now()
	return nil
}

// resolver resolves a Ring's resources. Where discovery cannot tell, it falls back on the Ring's old entry, which may
// be nil, and then on what discovery last found.
type resolver struct {
	*discoveryCache
	ring *v1alpha1.Ring
	old  *Entry
	// err is set if discovery could not be read.
	err error
	// doubted is set once discovery has failed to tell about a resource.
	doubted bool
}

// resolve is a stamp.Resolver.
func (r *resolver) resolve(name schema.GroupResource, version string) (stamp.Mapping, error) {
	mapping, err := r.discover(name, version)
	_, notServed := errors.AsType[*stamp.NotServedError](err)
	// An answer from a group with an unreadable version is not trusted, because that version may be the preferred one.
	if notServed || (err == nil && !slices.Contains(r.catalog.FailedGroups(), name.Group)) {
		return mapping, err
	}
	r.doubted = true
	if r.old != nil {
		if known := r.old.Rules.Resource(name); known != nil && (version == "" || version == known.Version) {
			return known.Mapping, nil
		}
	}
	if r.err != nil && r.catalog != nil {
		if known, unknown := r.catalog.Resolve(name, version); unknown == nil {
			return known, nil
		}
	}
	return mapping, err
}

func (r *resolver) discover(name schema.GroupResource, version string) (stamp.Mapping, error) {
	if r.err != nil {
		return stamp.Mapping{}, r.err
	}
	_, err := r.catalog.Resolve(name, "")
	if _, absent := errors.AsType[*stamp.NotServedError](err); !absent {
		delete(r.absences, name)
	} else if slices.Contains(r.ring.Status.Resources, v1alpha1.ResourceStatus{
		Group: name.Group, Resource: name.Resource,
	}) {
		r.absences[name] = r.absences[name].Extend(r.readAt)
		if r.absences[name].Length() < absencePatience {
			return stamp.Mapping{}, fmt.Errorf("%s has only just gone from discovery", name)
		}
	}
	return r.catalog.Resolve(name, version)
}

// stillResolves reports whether the rules' mappings stand.
func (r *resolver) stillResolves(rules *stamp.Rules) bool {
	return !slices.ContainsFunc(rules.Resources, func(res *stamp.Resource) bool {
		// Following the preferred version moves Signet's references on before the old one is retired.
		version := ""
		if res.VersionPinned {
			version = res.Version
		}
		mapping, err := r.resolve(res.GroupResource(), version)
		return err != nil || mapping != res.Mapping
	})
}

// Unserved tells a Cache that a resource or a version may have been retired. Until the Rings are compiled
// anew, the server sees none of its objects.
type Unserved chan struct{}

// NewUnserved returns an Unserved that has observed nothing.
func NewUnserved() Unserved { return make(Unserved, 1) }

// Observe wraps the server's transport, and watches for a list or a watch that is answered with 404.
func (u Unserved) Observe(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && response.StatusCode == http.StatusNotFound &&
			(request.URL.Query().Has("watch") || request.URL.Query().Has("limit")) {
			select {
			case u <- struct{}{}:
			default:
			}
		}
		return response, err
	})
}
