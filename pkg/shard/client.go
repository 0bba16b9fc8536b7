package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
	"github.com/signet-k8s/signet/internal/notfound"
)

func newClient(mgr manager.Manager, options Options, cache *partitioncache.Cache, scope cacheScope) (client.Client, error) {
	opts := options.Client
	opts.Scheme, opts.Mapper = mgr.GetScheme(), mgr.GetRESTMapper()
	opts.Cache = new(*cmp.Or(opts.Cache, &client.CacheOptions{}))
	// The field is read by name, because it is new in controller-runtime v0.25.
	if enabled := reflect.ValueOf(*opts.Cache).FieldByName("EnableReadYourWritesConsistency"); enabled.IsValid() && !enabled.IsNil() && enabled.Elem().Bool() {
		return nil, errors.New("read-your-writes consistency waits for events that a sharded cache may never see")
	}
	if opts.Cache.Reader = cache; !options.DisableLiveReads {
		opts.Cache.Reader = liveOnMiss{Cache: cache, live: mgr.GetAPIReader(), scope: scope}
	}
	return client.New(mgr.GetConfig(), opts)
}

// liveOnMiss asks the API server for an object of a sharded kind that the cache lacks. The object may
// be another member's, and an unsharded cache would have had it.
type liveOnMiss struct {
	*partitioncache.Cache
	live  client.Reader
	scope cacheScope
}

func (r liveOnMiss) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	miss := r.Cache.Get(ctx, key, obj, opts...)
	if !apierrors.IsNotFound(miss) {
		return miss
	}
	kind, err := apiutil.GVKForObject(obj, r.scope.scheme)
	if err != nil {
		return miss
	}
	if _, _, notSharded := r.Locate(inflight.Key{Kind: kind.GroupKind()}); notSharded != nil {
		return miss
	}
	if selected, err := r.scope.selects(ctx, r.live, kind, key); err != nil {
		return err
	} else if !selected {
		return miss
	}
	err = r.live.Get(ctx, key, obj, opts...)
	if notfound.Unserved(err, key.Name) {
		// The cause is not wrapped, or the caller would take the object for deleted.
		return fmt.Errorf("cannot read %s %s: %s is not served", kind.Kind, key, kind.GroupVersion())
	}
	return err
}
