// Package pages trims each object of a list as it arrives. client-go reads a whole response and then decodes all of it,
// so a page of 500 objects can take anything from a few kilobytes to gigabytes.
//
// The request is still one of client-go's, of any client. Transport takes the items out of its response, and leaves
// that client an empty list with the page's metadata.
package pages

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Lister requests one page of a list.
type Lister = func(context.Context, metav1.ListOptions) (runtime.Object, error)

// Item is one object of a list, as it was sent. Its bytes are overwritten by the next one.
type Item struct {
	Bytes    []byte
	protobuf bool
}

// Into decodes the item, which shares no memory with the result.
func (i Item) Into(obj runtime.Object) error {
	if !i.protobuf {
		return utiljson.Unmarshal(i.Bytes, obj)
	}
	message, ok := obj.(interface{ Unmarshal([]byte) error })
	if !ok {
		return errors.New("the list is in protobuf, and the type of its objects is not")
	}
	return message.Unmarshal(i.Bytes)
}

// Trim returns what is kept of an item, and about how many bytes that takes.
type Trim func(Item) (_ runtime.Object, bytes int, _ error)

// NoBudget is for a caller that keeps every page anyway, as a cache does.
const NoBudget = 0

// Trimmed returns a Lister for the pages of one list, whose objects have been through trim. If a page would keep more
// bytes than the budget, it is asked for again with fewer objects. One object is always allowed.
//
// list must send its requests through Transport. Otherwise, or if the API server answers in an encoding other than JSON
// and protobuf, the objects come as that client has decoded them.
func Trimmed(list Lister, trim Trim, budget int) Lister {
	// fits is how many objects a page should have, once one has been over the budget.
	var fits int64
	return func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		for asked := opts.Limit; ; {
			if fits > 0 && (asked == 0 || fits < asked) {
				opts.Limit = fits
			}
			p := &page{trim: trim, budget: budget}
			// An aggregated API may ignore the limit, and could then never be listed.
			if opts.Limit == 1 {
				p.budget = NoBudget
			}
			rest, err := list(context.WithValue(ctx, pageKey{}, p), opts)
			switch {
			case errors.Is(p.err, errOverBudget):
				fits = max(int64(len(p.items))/2, 1)
				if opts.Limit > 0 {
					fits = max(min(fits, opts.Limit/2), 1)
				}
				continue
			case p.err != nil:
				return nil, p.err
			case err != nil:
				return nil, err
			case p.bytes < budget/4 && fits == opts.Limit:
				fits *= 2
			}
			return p.with(rest)
		}
	}
}

var errOverBudget = errors.New("the page is over its budget")

type pageKey struct{}

// page collects the items of one response.
type page struct {
	trim   Trim
	budget int

	items []runtime.Object
	bytes int
	// err is why an item was not taken. client-go would report it as a response that was cut off.
	err error
}

func (p *page) take(item Item) error {
	obj, bytes, err := p.trim(item)
	p.items, p.bytes, p.err = append(p.items, obj), p.bytes+bytes, err
	if err == nil && p.budget != NoBudget && p.bytes > p.budget {
		p.err = errOverBudget
	}
	return p.err
}

// with returns a list of the items, with what the client has decoded of the rest of the response.
func (p *page) with(rest runtime.Object) (runtime.Object, error) {
	m, err := meta.ListAccessor(rest)
	if err != nil {
		return nil, err
	}
	list := &internalversion.List{
		ListMeta: metav1.ListMeta{
			ResourceVersion: m.GetResourceVersion(), Continue: m.GetContinue(), RemainingItemCount: m.GetRemainingItemCount(),
		},
		Items: p.items,
	}
	return list, meta.EachListItemWithAlloc(rest, func(obj runtime.Object) error {
		list.Items = append(list.Items, obj)
		return nil
	})
}
