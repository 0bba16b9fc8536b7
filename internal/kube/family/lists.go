package family

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// metadataListsAtOnce does not apply to lists that may have bodies, whose pages can be large.
	metadataListsAtOnce = 6
	// fewObjects take the API server about as long to send as it takes to answer any list.
	fewObjects = 20
)

// each calls visit, concurrently, on the objects of some resources that the query selects.
func (q Query) each(
	ctx context.Context, client *objects.Client, level []*stamp.Resource, visit func(*stamp.Object) error,
) error {
	lists, ctx := errgroup.WithContext(ctx)
	lists.SetLimit(metadataListsAtOnce)
	if q.ByClaim {
		lists.SetLimit(1)
	}
	for _, res := range level {
		lists.Go(func() error {
			if err := q.eachOf(ctx, client, res, visit); err != nil {
				return fmt.Errorf("listing %s: %w", res.GroupResource(), err)
			}
			return nil
		})
	}
	return lists.Wait()
}

func (q Query) eachOf(
	ctx context.Context, client *objects.Client, res *stamp.Resource, visit func(*stamp.Object) error,
) error {
	switch {
	case q.ByClaim:
		return client.Each(ctx, res, q.Namespace, "", visit)
	case q.Selectors == nil:
		return client.EachMetadata(ctx, res, q.Namespace, "", visit)
	}
	// In a small namespace, one list does the work of them all.
	few, isAll, err := client.Few(ctx, res, q.Namespace, fewObjects)
	if err != nil {
		return err
	}
	for _, selector := range q.Selectors {
		if isAll {
			err = eachMatch(few, selector, visit)
		} else {
			err = client.EachMetadata(ctx, res, q.Namespace, selector, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func eachMatch(all []*stamp.Object, selector string, visit func(*stamp.Object) error) error {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return err
	}
	for _, obj := range all {
		if !parsed.Matches(labels.Set(obj.Labels)) {
			continue
		}
		if err := visit(obj); err != nil {
			return err
		}
	}
	return nil
}
