package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/internal/kube/notfound"
)

func (m *Member) newClient(options Options) (client.Client, error) {
	opts := options.Client
	opts.Scheme, opts.Mapper, opts.HTTPClient = m.GetScheme(), m.GetRESTMapper(), m.httpClient
	opts.Cache = new(*cmp.Or(opts.Cache, &client.CacheOptions{}))
	// The field is read by name, because it is new in controller-runtime v0.25.
	if enabled := reflect.ValueOf(*opts.Cache).FieldByName("EnableReadYourWritesConsistency"); enabled.IsValid() &&
		!enabled.IsNil() && enabled.Elem().Bool() {
		return nil, errors.New("read-your-writes consistency waits for events that a sharded cache may never see")
	}
	opts.Cache.Reader = reader{Cache: m.cache.Cache, member: m, ofClient: true}
	if options.NewClient != nil {
		return options.NewClient(m.Manager.GetConfig(), opts)
	}
	return client.New(m.Manager.GetConfig(), opts)
}

// reader is the member's cache as a program reads it. In a reconcile or a webhook it gives the unsharded answers.
// Anywhere else, as in a map function or a runnable that runs on every replica, a list gives the share.
type reader struct {
	cache.Cache
	member *Member
	// ofClient is whether a Get asks the API server outside a reconcile too.
	ofClient bool
}

// Get asks the API server for an object of a sharded kind that the cache lacks. The object may be
// another member's, and an unsharded cache would have had it.
func (r reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	m := r.member
	kind, _ := apiutil.GVKForObject(obj, m.scope.scheme) // The read fails too, and says why.
	resource := m.resourceOfKind(kind)
	if isUnguarded(ctx) {
		m.reportUnguarded(ctx, resource)
	}
	partial, cacheErr := m.readCache(resource, func() error {
		return checked(
			func() error { return m.checkDecodable(resource, key) }, func() error { return r.Cache.Get(ctx, key, obj, opts...) },
		)
	})
	if !m.liveReads || !partial || client.IgnoreNotFound(cacheErr) != nil {
		return cacheErr
	}
	inReconcile := !m.isServer && isReconcile(ctx)
	switch {
	case cacheErr == nil && inReconcile:
		return m.followRead(ctx, kind, key, obj)
	case cacheErr == nil || (!inReconcile && !r.ofClient):
		return cacheErr
	}
	found, err := m.readLive(ctx, kind, key, obj, inReconcile, opts...)
	if err == nil && !found {
		return cacheErr
	}
	return err
}

// readLive reads an object that is not in the share, if the program's cache options cover it.
func (m *Member) readLive(
	ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey, obj client.Object, follow bool,
	opts ...client.GetOption,
) (bool, error) {
	if follow && m.missing.isCertain(miss{kind, key}) {
		return false, m.followRead(ctx, kind, key, nil)
	}
	live := m.GetAPIReader()
	found, err := m.scope.selects(ctx, live, kind, key)
	if found {
		err = live.Get(ctx, key, obj, opts...)
		found = err == nil
	}
	switch {
	case notfound.Unserved(err, key.Name):
		// The cause is not wrapped, or the caller would take the object for deleted.
		return false, fmt.Errorf("cannot read %s %s: %s is not served", kind.Kind, key, kind.GroupVersion())
	case client.IgnoreNotFound(err) != nil || !follow:
		return found, client.IgnoreNotFound(err)
	case found:
		return true, m.followRead(ctx, kind, key, obj)
	default:
		return false, m.followRead(ctx, kind, key, nil)
	}
}

func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	m := r.member
	kind, err := apiutil.GVKForObject(list, m.scope.scheme)
	if err != nil || m.isServer {
		return r.Cache.List(ctx, list, opts...)
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	options := (&client.ListOptions{}).ApplyOptions(opts)
	q := queryOf(m.resourceOfKind(kind), options)
	if isUnguarded(ctx) {
		m.reportUnguarded(ctx, q.resource)
	}
	asksForShare := slices.ContainsFunc(opts, func(opt client.ListOption) bool { _, is := opt.(ownShare); return is })
	selector := m.withoutStampTerms(q.resource, options.LabelSelector)
	q.selector = selector
	wantsAll := !asksForShare && (isReconcile(ctx) || isAdmission(ctx))
	err = m.list(ctx, q, wantsAll, func(keep func(labels.Labels) bool) error {
		options.LabelSelector = selector
		if keep != nil {
			options.LabelSelector = narrowed{orEverything(selector), keep}
		}
		read := func() error { return r.Cache.List(ctx, list, options) }
		if asksForShare && isReconcile(ctx) {
			return checked(func() error { return m.checkComplete(ctx, q, true) }, read)
		}
		return read()
	})
	if err != nil && strings.Contains(err.Error(), "does not exist") && options.FieldSelector != nil {
		return fmt.Errorf("%w; register the index with the member's GetFieldIndexer, not the manager's", err)
	}
	return err
}

func queryOf(resource schema.GroupResource, options *client.ListOptions) query {
	q := query{resource: resource, namespace: options.Namespace}
	requirements, _ := orEverything(options.LabelSelector).Requirements()
	for _, requirement := range requirements {
		if values := requirement.ValuesUnsorted(); len(values) == 1 && isEquality(requirement.Operator()) {
			q.values = append(q.values, values[0])
		}
	}
	if options.FieldSelector != nil {
		for _, requirement := range options.FieldSelector.Requirements() {
			q.values = append(q.values, requirement.Value) // The cache takes only equality.
		}
	}
	return q
}

func isEquality(operator selection.Operator) bool {
	return operator == selection.Equals || operator == selection.DoubleEquals || operator == selection.In
}

func orEverything(selector labels.Selector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	return selector
}

// narrowed is a selector with one more test. Only a cache can use it.
type narrowed struct {
	labels.Selector
	keep func(labels.Labels) bool
}

func (n narrowed) Matches(values labels.Labels) bool {
	return n.keep(values) && n.Selector.Matches(values)
}
