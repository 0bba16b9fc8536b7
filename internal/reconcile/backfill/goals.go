package backfill

import (
	"context"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/byowner"
	"github.com/signet-k8s/signet/internal/stamp"
)

// goals works out where objects belong.
type goals struct {
	rules     stamp.Stamper
	suspended bool
	// cached and live read namespaces.
	cached, live client.Reader
	objects      *objects.Client

	owners *ownerCache
	// unreferenced has the dependents that name an owner but have no reference to it.
	unreferenced *byowner.Index[stamp.ID]
}

// mayNeedWrite reports, without an API call, whether an object may need a write, and whether that is
// known to start a drain. If the object can be an owner, it calls remember with its place.
func (g *goals) mayNeedWrite(
	ctx context.Context, obj *stamp.Object, remember func(*stamp.Object, *stamp.Owner),
) (needed, drains bool) {
	if g.suspended {
		return obj.Deleting() && g.rules.HasStamps(obj), false
	}
	inScope, err := g.namespaceInScope(ctx, obj, g.cached)
	var goal stamp.Goal
	if err == nil && inScope {
		goal, err = g.rules.Goal(obj, func(claim stamp.Claim) (*stamp.Owner, error) {
			if claim.Withheld != "" || claim.UID == "" {
				g.followOwner(obj, claim)
			}
			return g.owners.get(claim)
		})
	}
	remembers := (inScope || err != nil) && g.owners.keeps(obj.Resource)
	if err == nil && len(obj.Resource.Cycle) > 0 && g.owners.mayOwnItself(obj) {
		err = errNotCached
	}
	if err != nil {
		if remembers {
			remember(obj, nil)
		}
		return true, false
	}
	step := g.rules.Next(obj, goal)
	if remembers {
		remember(obj, g.rules.AsOwner(obj, step))
	}
	// An object that is draining is queued too, so that it shows in the Ring's status.
	return !obj.Carries(step.Meta) || step.Draining, step.Draining
}

// Of returns an object's goal, and keeps unreferenced up to date.
func (g *goals) Of(ctx context.Context, obj *stamp.Object, owners stamp.Owners) (stamp.Goal, error) {
	id := obj.ID()
	inScope, err := g.namespaceInScope(ctx, obj, g.cached)
	// The cache may lack the namespace, or a label that it had when the webhook stamped the object.
	if err != nil || (!inScope && g.rules.HasStamps(obj)) {
		inScope, err = g.namespaceInScope(ctx, obj, g.live)
	}
	if err != nil || !inScope {
		g.unreferenced.Forget(id)
		return stamp.Goal{}, err
	}
	goal, err := g.rules.Goal(obj, func(claim stamp.Claim) (*stamp.Owner, error) {
		g.followOwner(obj, claim)
		return owners(claim)
	})
	if err == nil && g.rules.Settled(obj, goal) {
		g.unreferenced.Forget(id)
	}
	for _, path := range goal.FailedExpressions {
		ctrl.LoggerFrom(ctx).V(1).Info("An expression failed", "field", path, "object", id.String())
	}
	return goal, err
}

// followOwner has a dependent queued again when the owner that it names comes or goes, unless that
// could change nothing.
func (g *goals) followOwner(obj *stamp.Object, claim stamp.Claim) {
	indifferent := claim.Withheld != "" && len(obj.Resource.Owners) == 1 && g.rules.Predictable(claim.Resource)
	if claim.ByName && !indifferent {
		g.unreferenced.Add(obj.ID(), claim.ID)
	}
}

func (g *goals) namespaceInScope(ctx context.Context, obj *stamp.Object, reader client.Reader) (bool, error) {
	if obj.Namespace == "" {
		return true, nil
	}
	namespace := namespaceMetadata()
	if g.rules.Ring.Spec.NamespaceSelector != nil && !obj.Resource.Leaving {
		if err := reader.Get(ctx, client.ObjectKey{Name: obj.Namespace}, namespace,
			client.UnsafeDisableDeepCopy); err != nil {
			return false, fmt.Errorf("reading its namespace: %w", err)
		}
	}
	return g.rules.NamespaceInScope(obj.Namespace, namespace.Labels), nil
}

func (g *goals) ReadOwners(ctx context.Context) stamp.Owners {
	return g.rules.ReadOwners(func(id stamp.ID) (*stamp.Object, error) { return get(ctx, g.objects, id) })
}
