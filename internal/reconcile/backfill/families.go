package backfill

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

// tree maps each owner to the objects that claim it.
type tree map[key][]*stamp.Object

// moveFamilies moves the owners of one namespace that are about to change place.
func (r *runner) moveFamilies(ctx context.Context, namespace string, owners map[key]*stamp.Object) batch.Cost {
	began := time.Now()
	dependents, listed, err := r.listDependents(ctx, namespace, owners)
	cost := batch.Cost{Objects: listed, Time: time.Since(began)}

	var workers errgroup.Group
	workers.SetLimit(r.familiesAtOnce())
	for k, owner := range owners {
		if err != nil {
			r.failed(ctx, k, err)
			continue
		}
		workers.Go(func() error {
			r.moveFamily(ctx, owner, r.readOwners(ctx), dependents)
			return nil
		})
	}
	_ = workers.Wait() // They report to progress.
	return cost
}

func (r *runner) listDependents(ctx context.Context, namespace string, owners map[key]*stamp.Object) (_ tree, listed int, _ error) {
	dependents, wanted := tree{}, map[*stamp.Resource]bool{}
	for k := range owners {
		dependents[k], wanted[k.resource] = nil, true
	}
	for _, res := range r.rules.Resources {
		if !slices.ContainsFunc(res.Owners, func(owner *stamp.Resource) bool { return wanted[owner] }) {
			continue
		}
		err := r.objects.Each(ctx, res, namespace, "", func(obj *stamp.Object) error {
			listed++
			for _, claim := range r.rules.Claims(obj) {
				siblings, inFamily := dependents[ownerKey(claim)]
				if !inFamily {
					continue
				}
				dependents[ownerKey(claim)] = append(siblings, obj)
				if len(res.Dependents) > 0 {
					dependents[keyOf(obj)], wanted[res] = nil, true
				}
			}
			return nil
		})
		if err != nil {
			return nil, listed, fmt.Errorf("listing its dependents among %s: %w", res.GroupResource(), err)
		}
	}
	return dependents, listed, nil
}

// moveFamily takes an object's step, after its dependents' if it changes place. It reports whether
// the object is then at rest.
func (r *runner) moveFamily(ctx context.Context, obj *stamp.Object, owners stamp.Owners, dependents tree) bool {
	k := keyOf(obj)
	var followed *stamp.Owner
	// An object that is written often would never be the version that was listed.
	for attempt := 0; ; attempt++ {
		goal, err := r.goal(ctx, obj, owners)
		if err != nil {
			r.failed(ctx, k, err)
			return false
		}
		step := r.rules.Next(obj, goal)
		if self := r.rules.AsOwner(obj, step); step.Moves && (followed == nil || *followed != *self) {
			if err := r.confirmShardGone(ctx, obj, goal, step); err != nil {
				r.failed(ctx, k, err)
				return false
			}
			// Nothing may hold up a deletion, so that goes ahead of dependents that are still draining.
			if !r.moveDependents(ctx, k, self, dependents) && !obj.Deleting() {
				r.progress.awaitDependents(k)
				r.queue.AddRateLimited(k)
				return false
			}
			followed = self
		}
		err = r.write(ctx, obj, goal, step)
		if !apierrors.IsConflict(err) || attempt == 2 {
			return r.record(ctx, k, step, err)
		}
		if obj, err = r.get(ctx, k); obj == nil {
			return r.record(ctx, k, stamp.Step{}, err)
		}
	}
}

func (r *runner) moveDependents(ctx context.Context, k key, self *stamp.Owner, dependents tree) bool {
	others := r.readOwners(ctx)
	owners := func(claim stamp.Claim) (*stamp.Owner, error) {
		if ownerKey(claim) == k {
			return self, nil
		}
		return others(claim)
	}
	atRest := true
	for _, dependent := range dependents[k] {
		atRest = r.moveFamily(ctx, dependent, owners, dependents) && atRest
	}
	return atRest
}
