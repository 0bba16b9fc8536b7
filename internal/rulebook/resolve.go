package rulebook

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/discover"
	"github.com/signet-k8s/signet/internal/stamp"
)

// absencePatience is how long discovery must lack a resource that may carry stamps before it counts as
// gone. An API server that is starting can leave one out, and a Ring that believed it would drop its
// webhook, or finish its deletion with finalizers still on the objects.
const absencePatience = 5 * time.Second

// resolver resolves a Ring's resources. Where discovery cannot tell, it goes by the Ring's old entry,
// which may be nil, and then by what discovery last found.
type resolver struct {
	book *Book
	ring *v1alpha1.Ring
	old  *Entry
	// err is that of reading discovery.
	err error
	// doubted is set once an answer has been a guess, or none.
	doubted bool
}

func (b *Book) newResolver(ring *v1alpha1.Ring, old *Entry, maxAge time.Duration) *resolver {
	r := &resolver{book: b, ring: ring, old: old}
	if b.catalogOutdated.Swap(false) || b.catalog == nil || time.Since(b.catalogTime) >= maxAge {
		var catalog *discover.Catalog
		if catalog, r.err = discover.Read(b.discovery); r.err == nil {
			b.catalog, b.catalogTime = catalog, time.Now()
		} else {
			b.catalogOutdated.Store(true) // The old one must not be taken to show that a new CRD is missing.
		}
	}
	return r
}

// resolve is a stamp.Resolver.
func (r *resolver) resolve(name schema.GroupResource, version string) (stamp.Mapping, error) {
	mapping, err := r.discover(name, version)
	_, notServed := errors.AsType[*stamp.NotServedError](err)
	// While one version of a group cannot be read, another would pass for the preferred one.
	if notServed || (err == nil && !slices.Contains(r.book.catalog.FailedGroups(), name.Group)) {
		return mapping, err
	}
	r.doubted = true
	if r.old != nil {
		if known := r.old.Rules.Resource(name); known != nil && (version == "" || version == known.Version) {
			return known.Mapping, nil
		}
	}
	if r.err != nil && r.book.catalog != nil {
		if known, unknown := r.book.catalog.Resolve(name, version); unknown == nil {
			return known, nil
		}
	}
	return mapping, err
}

func (r *resolver) discover(name schema.GroupResource, version string) (stamp.Mapping, error) {
	b := r.book
	if r.err != nil {
		return stamp.Mapping{}, r.err
	}
	_, err := b.catalog.Resolve(name, "")
	if _, absent := errors.AsType[*stamp.NotServedError](err); !absent {
		delete(b.absentSince, name)
	} else if slices.Contains(r.ring.Status.Resources, v1alpha1.ResourceStatus{Group: name.Group, Resource: name.Resource}) {
		if b.absentSince[name].IsZero() {
			b.absentSince[name] = b.catalogTime
		}
		if b.catalogTime.Sub(b.absentSince[name]) < absencePatience {
			return stamp.Mapping{}, fmt.Errorf("%s has only just gone from discovery", name)
		}
	}
	return b.catalog.Resolve(name, version)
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
