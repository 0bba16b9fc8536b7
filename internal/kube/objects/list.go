package objects

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/signet-k8s/signet/internal/kube/pages"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// pageBudget is the most bytes that a page keeps of its objects.
	pageBudget = 4 << 20
	// The API server has to send a page within a minute, and a whole object can be over a megabyte.
	metadataPageSize = 500
	bodyPageSize     = 100
)

// Head returns the first page of a consistent list in all namespaces, for its resourceVersion.
func (c *Client) Head(ctx context.Context, res *stamp.Resource, opts metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, request.PageTimeout)
	defer cancel()
	opts.Limit = 1
	return c.metadata.Resource(res.GroupVersionResource).List(ctx, opts)
}

// Each calls visit on every object that matches a label selector, a page at a time. An empty namespace means all.
func (c *Client) Each(
	ctx context.Context, res *stamp.Resource, namespace, selector string, visit func(*stamp.Object) error,
) error {
	return c.each(ctx, query{res, namespace, selector, res.NeedsBody()}, visit)
}

// EachMetadata is Each without bodies, even where an expression would read them.
func (c *Client) EachMetadata(
	ctx context.Context, res *stamp.Resource, namespace, selector string, visit func(*stamp.Object) error,
) error {
	return c.each(ctx, query{res, namespace, selector, false}, visit)
}

// Few returns the metadata of all of a namespace's objects, from one request. If there are more than limit, it reports
// false.
func (c *Client) Few(
	ctx context.Context, res *stamp.Resource, namespace string, limit int64,
) (all []*stamp.Object, isAll bool, _ error) {
	q := query{res: res, namespace: namespace}
	page, err := pages.Trimmed(c.lister(q), q.trim, pageBudget)(ctx, metav1.ListOptions{Limit: limit})
	if err != nil {
		return nil, false, err
	}
	if more, err := meta.NewAccessor().Continue(page); more != "" || err != nil {
		return nil, false, err
	}
	err = meta.EachListItem(page, func(raw runtime.Object) error {
		obj, err := Convert(res, raw)
		all = append(all, obj)
		return err
	})
	return all, err == nil, err
}

type query struct {
	res                 *stamp.Resource
	namespace, selector string
	bodies              bool
}

func (c *Client) each(ctx context.Context, q query, visit func(*stamp.Object) error) error {
	list := c.reported(q.res, pages.Trimmed(c.lister(q), q.trim, pageBudget))
	all := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, opts)
		// A slow visitor can outlast the list's snapshot. The API server then offers a token that continues from the
		// same key at the current version. That is safe, because callers write under an optimistic lock.
		if token := newerContinueToken(err); token != "" {
			opts.Continue = token
			return list(ctx, opts)
		}
		return page, err
	})
	all.PageSize, all.PageBufferSize = metadataPageSize, 0
	if q.bodies {
		all.PageSize = bodyPageSize
	}
	return all.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: q.selector}, func(raw runtime.Object) error {
		obj, err := Convert(q.res, raw)
		if err != nil {
			return err
		}
		return visit(obj)
	})
}

func (c *Client) lister(q query) pages.Lister {
	if !q.res.Namespaced {
		q.namespace = ""
	}
	return func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, request.PageTimeout)
		defer cancel()
		if q.bodies {
			return c.listBodies(ctx, q.res, q.namespace, opts)
		}
		return c.metadata.Resource(q.res.GroupVersionResource).Namespace(q.namespace).List(ctx, opts)
	}
}

func (q query) trim(item pages.Item) (runtime.Object, int, error) {
	if q.bodies {
		kept, err := trimJSON(q.res, item.Bytes)
		if err != nil {
			return nil, 0, err
		}
		return kept, kept.bytes(), nil
	}
	raw := &metav1.PartialObjectMetadata{}
	if err := item.Into(raw); err != nil {
		return nil, 0, err
	}
	kept := trimMetadata(q.res, raw.ObjectMeta)
	return kept, kept.bytes(), nil
}

func newerContinueToken(err error) string {
	if status, ok := err.(apierrors.APIStatus); ok && apierrors.IsResourceExpired(err) {
		return status.Status().Continue
	}
	return ""
}
