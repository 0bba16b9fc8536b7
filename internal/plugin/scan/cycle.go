package scan

import (
	"context"
	"slices"

	"github.com/signet-k8s/signet/internal/stamp"
)

// cycle visits the objects of resources that own one another.
func (w *walk) cycle(ctx context.Context, source Source, resources []*stamp.Resource) error {
	var listed []*owner
	for _, res := range resources {
		err := source.Each(ctx, res, func(obj *stamp.Object) error {
			// Until its visit, an owner is known only to exist.
			o := &owner{Owner: stamp.Owner{UID: obj.UID, Deleting: obj.Deleting()}, unvisited: obj}
			listed = append(listed, o)
			w.owners[obj.ID()] = o
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, o := range listed {
		chain, err := w.chainFrom(o)
		if err != nil {
			return err
		}
		for _, next := range slices.Backward(chain) {
			goal, err := w.goal(next.unvisited)
			if err != nil {
				return err
			}
			*next = w.visitWith(next.unvisited, goal)
		}
	}
	return nil
}

// chainFrom returns an object and its unvisited owners, lowest first. If they lead into a cycle of objects, it cuts
// that, and the chain ends at the cut.
func (w *walk) chainFrom(o *owner) (chain []*owner, _ error) {
	for o.unvisited != nil {
		if o.chained {
			return cut(chain, slices.Index(chain, o)), nil
		}
		o.chained = true
		chain = append(chain, o)
		goal, err := w.goal(o.unvisited)
		if err != nil || goal.Owner == nil {
			return chain, err
		}
		o = w.owners[goal.Claim.ID]
	}
	return chain, nil
}

// cut ends a chain whose objects form a cycle from an index on. Those beyond the cut are left for a later chain.
func cut(chain []*owner, from int) []*owner {
	var cycle []stamp.ID
	for _, o := range chain[from:] {
		cycle = append(cycle, o.unvisited.ID())
	}
	at := stamp.CutOf(cycle)
	for _, o := range chain[from:] {
		o.CutAt, o.chained = at, false
	}
	return chain[:from+slices.Index(cycle, at)+1]
}
