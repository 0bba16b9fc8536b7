package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/internal/notfound"
)

func (m *Member) newClient(options Options, scope cacheScope) (client.Client, error) {
	opts := options.Client
	opts.Scheme, opts.Mapper, opts.HTTPClient = m.GetScheme(), m.GetRESTMapper(), m.httpClient
	opts.Cache = new(*cmp.Or(opts.Cache, &client.CacheOptions{}))
	// The field is read by name, because it is new in controller-runtime v0.25.
	if enabled := reflect.ValueOf(*opts.Cache).FieldByName("EnableReadYourWritesConsistency"); enabled.IsValid() && !enabled.IsNil() && enabled.Elem().Bool() {
		return nil, errors.New("read-your-writes consistency waits for events that a sharded cache may never see")
	}
	opts.Cache.Reader = reader{Cache: m.cache.Cache, member: m, scope: scope, liveOnMiss: !options.DisableLiveReads}
	return client.New(m.Manager.GetConfig(), opts)
}

// reader reads from the member's cache for its client.
type reader struct {
	cache.Cache
	member     *Member
	scope      cacheScope
	liveOnMiss bool
}

// Get asks the API server for an object of a sharded kind that the cache lacks. The object may be
// another member's, and an unsharded cache would have had it.
func (r reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	miss := r.Cache.Get(ctx, key, obj, opts...)
	if r.checkGuarded(ctx, obj); !r.liveOnMiss || !apierrors.IsNotFound(miss) {
		return miss
	}
	kind, err := apiutil.GVKForObject(obj, r.scope.scheme)
	if err != nil || !r.member.cache.IsPartial(kind.GroupKind()) {
		return miss
	}
	live := r.member.GetAPIReader()
	if selected, err := r.scope.selects(ctx, live, kind, key); err != nil {
		return err
	} else if !selected {
		return miss
	}
	err = live.Get(ctx, key, obj, opts...)
	if notfound.Unserved(err, key.Name) {
		// The cause is not wrapped, or the caller would take the object for deleted.
		return fmt.Errorf("cannot read %s %s: %s is not served", kind.Kind, key, kind.GroupVersion())
	}
	return err
}

func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	r.checkGuarded(ctx, list)
	return r.Cache.List(ctx, list, opts...)
}

func (r reader) checkGuarded(ctx context.Context, obj runtime.Object) {
	if !isUnguarded(ctx) {
		return
	}
	kind, _ := apiutil.GVKForObject(obj, r.scope.scheme) // The read fails too, and says why.
	if _, isList := obj.(client.ObjectList); isList {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	}
	if mapping, err := r.member.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err == nil {
		r.member.reportUnguarded(ctx, mapping.Resource.GroupResource())
	}
}
