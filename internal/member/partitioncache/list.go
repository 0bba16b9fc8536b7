package partitioncache

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/pages"
	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	// largePage nearly always makes a list one request, which the API server answers from its cache.
	// For each further page it goes through the rest of the resource again, often in etcd. There is
	// a limit at all because the API server also turns to etcd when its cache lags.
	largePage = 50_000
	// smallPage is used after a list has failed slowly. It stays in use for an hour, and not just until
	// the next success, because a handover needs the lists of all kinds to succeed together.
	smallPage = 500
)

// listing is a consistent read of the objects that match a filter.
type listing struct {
	filter  filter
	version string
	items   []client.Object
	// undecodable are the objects that match too, but are not among the items.
	undecodable []Undecodable
	// latest is set if no event was merged since the read began, so the listing overrules all that is known.
	latest bool
	// isGain, if set, says which of the objects that are new to the cache can wait behind edits.
	isGain func(Entry) bool
}

// source is one resource on the API server.
type source struct {
	upstream        toolscache.ListerWatcherWithContext
	resource        schema.GroupResource
	labels          Labels
	lastSlowFailure atomic.Pointer[time.Time]
	// listed is set after the first list. A handover may be waiting for any later one.
	listed atomic.Bool
	// trim is set if the informer has a transform.
	trim atomic.Pointer[pages.Trim]
	// hasUndecodable is whether the last list left an object out, so that the next need not fail first.
	hasUndecodable atomic.Bool
}

// listWith takes nil for no trim.
func (s *source) listWith(ctx context.Context, of filter, trim pages.Trim) (*listing, error) {
	page := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, request.PageTimeout)
		defer cancel()
		return s.upstream.ListWithContext(ctx, opts)
	}
	if trim != nil {
		page = pages.Trimmed(page, trim, pages.NoBudget)
	}
	all := pager.New(page)
	if of.sharded || s.listed.Load() {
		all.PageSize = largePage
		if time.Since(ptr.Deref(s.lastSlowFailure.Load(), time.Time{})) < time.Hour {
			all.PageSize = smallPage
		}
	}
	began := time.Now()
	list, _, err := all.ListWithAlloc(of.withSelector(ctx, s.labels.Partition), metav1.ListOptions{})
	if err != nil {
		// A quick failure is an outage, and says nothing about the page size.
		if time.Since(began) > 5*time.Second {
			s.lastSlowFailure.Store(new(time.Now()))
		}
		return nil, fmt.Errorf("listing %s: %w", s.resource, err)
	}
	s.listed.Store(true)
	read := &listing{filter: of}
	read.version, err = meta.NewAccessor().ResourceVersion(list)
	if err != nil {
		return nil, err
	}
	return read, meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		read.items = append(read.items, item.(client.Object))
		return nil
	})
}
