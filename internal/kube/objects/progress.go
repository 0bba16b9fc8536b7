package objects

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/internal/kube/pages"
	"github.com/signet-k8s/signet/internal/stamp"
)

// ListProgress is how far a list has come.
type ListProgress struct {
	Resource schema.GroupResource
	// Remaining is the API server's estimate, or zero if it gives none.
	Read, Remaining int
}

// reported returns a Lister that tells OnPage of the pages of one list.
func (c *Client) reported(res *stamp.Resource, list pages.Lister) pages.Lister {
	if c.OnPage == nil {
		return list
	}
	progress := ListProgress{Resource: res.GroupResource()}
	c.OnPage(progress)
	return func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, opts)
		if listed, ok := page.(metav1.ListInterface); ok && err == nil {
			progress.Read += meta.LenList(page)
			progress.Remaining = int(ptr.Deref(listed.GetRemainingItemCount(), 0))
			c.OnPage(progress)
		}
		return page, err
	}
}
