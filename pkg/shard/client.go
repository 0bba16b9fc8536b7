package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/internal/notfound"
)

// ErrFenced is why a write was not sent: the Lease under which the work began has run out, or the
// member has none. It is also the cause with which such work is cancelled.
var ErrFenced = errors.New("the member no longer holds the Lease for this work")

func (m *Member) newCache() (cache.Cache, error) {
	opts := m.opts.Cache
	opts.Scheme, opts.Mapper, opts.NewInformer = m.GetScheme(), m.GetRESTMapper(), m.feeds.newInformer
	opts.HTTPClient = wrap(cmp.Or(opts.HTTPClient, m.Manager.GetHTTPClient()), addSelector)
	return cache.New(m.Manager.GetConfig(), opts)
}

func (m *Member) newClient() (client.Client, error) {
	opts := m.opts.Client
	m.httpClient = wrap(cmp.Or(opts.HTTPClient, m.Manager.GetHTTPClient()), m.fence)
	opts.Scheme, opts.Mapper, opts.HTTPClient = m.GetScheme(), m.GetRESTMapper(), m.httpClient
	opts.Cache = new(*cmp.Or(opts.Cache, &client.CacheOptions{}))
	if enabled := opts.Cache.EnableReadYourWritesConsistency; enabled != nil && *enabled {
		return nil, errors.New("read-your-writes consistency waits for events that a sharded cache may never see")
	}
	if opts.Cache.Reader = m.cache; !m.opts.DisableLiveReads {
		opts.Cache.Reader = liveOnMiss{Reader: m.cache, member: m}
	}
	return client.New(m.Manager.GetConfig(), opts)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func wrap(c *http.Client, middleware func(http.RoundTripper) http.RoundTripper) *http.Client {
	wrapped := *c
	if wrapped.Transport == nil {
		wrapped.Transport = http.DefaultTransport
	}
	wrapped.Transport = middleware(wrapped.Transport)
	return &wrapped
}

// fence sits in the transport, so that it covers every verb, and a retry after a long wait.
func (m *Member) fence(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		if request.Method != http.MethodGet && !m.gate.mayWrite(request.Context()) {
			if request.Body != nil {
				_ = request.Body.Close()
			}
			return nil, ErrFenced
		}
		return next.RoundTrip(request)
	})
}

type selectorKey struct{}

func withSelector(ctx context.Context, selector string) context.Context {
	return context.WithValue(ctx, selectorKey{}, selector)
}

// addSelector adds the partitions to the user's label selector. It has to be done this late: the
// cache overwrites whatever selector an informer asks for with the user's.
func addSelector(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		if selector, _ := request.Context().Value(selectorKey{}).(string); selector != "" {
			request = request.Clone(request.Context())
			query := request.URL.Query()
			if own := query.Get("labelSelector"); own != "" {
				selector = own + "," + selector
			}
			query.Set("labelSelector", selector)
			request.URL.RawQuery = query.Encode()
		}
		return next.RoundTrip(request)
	})
}

// liveOnMiss finds the objects of other members, which an unsharded cache would have had.
type liveOnMiss struct {
	client.Reader
	member *Member
}

func (r liveOnMiss) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	miss := r.Reader.Get(ctx, key, obj, opts...)
	if !apierrors.IsNotFound(miss) {
		return miss
	}
	kind, err := apiutil.GVKForObject(obj, r.member.GetScheme())
	if err != nil || !r.member.feeds.shards(kind.GroupKind()) {
		return miss
	}
	if selected, err := r.member.selects(ctx, kind, key); err != nil {
		return err
	} else if !selected {
		return miss
	}
	err = r.member.GetAPIReader().Get(ctx, key, obj, opts...)
	if notfound.Unserved(err, key.Name) {
		// The cause is not wrapped, or the caller would take the object for deleted.
		return fmt.Errorf("cannot read %s %s: %s is not served", kind.Kind, key, kind.GroupVersion())
	}
	return err
}
