package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/assign"
	"github.com/signet-k8s/signet/internal/stamp"
)

// moveByKey moves a Named ring's roots a key at a time. A sweep goes a resource at a time, which
// would keep roots that share a key on different shards for as long as the whole move takes.
// Whatever this misses is left to the sweep that follows.
func (r *runner) moveByKey(ctx context.Context) {
	spec := r.rules.Ring.Spec
	keyed := slices.ContainsFunc(spec.Resources, func(res v1alpha1.Resource) bool { return res.KeyExpression != "" })
	if spec.Members.Type != v1alpha1.MembersNamed || !keyed || r.suspended {
		return
	}
	r.progress.beginSweep()
	line := slices.Concat(slices.Collect(maps.Values(r.lineUp(ctx)))...)
	for roots := range slices.Chunk(line, maxWaitingOwners) {
		r.moveInOrder(ctx, roots)
	}
}

// lineUp returns the roots that can move at once, by key.
func (r *runner) lineUp(ctx context.Context) map[string][]key {
	byKey := map[string][]key{}
	for _, res := range r.rules.Resources {
		if !res.CanBeRoot {
			continue
		}
		// The sweep reports a list that fails.
		_ = r.objects.Each(ctx, res, allNamespaces, "", func(obj *stamp.Object) error {
			r.progress.checked.Add(1)
			if len(r.rules.Claims(obj)) > 0 {
				return nil
			}
			if goal, err := r.goal(ctx, obj, nil); err == nil && goal.InScope && r.rules.Next(obj, goal).Moves {
				k := keyOf(obj)
				byKey[goal.Key] = append(byKey[goal.Key], k)
				r.inLine.Store(k, true)
				r.progress.add(k)
			}
			return nil
		})
	}
	return byKey
}

// moveInOrder moves the families of some roots, which share one list of each namespace.
func (r *runner) moveInOrder(ctx context.Context, roots []key) {
	byNamespace := map[string]map[key]*stamp.Object{}
	for _, k := range roots {
		if byNamespace[k.Namespace] == nil {
			byNamespace[k.Namespace] = map[key]*stamp.Object{}
		}
		byNamespace[k.Namespace][k] = nil
	}
	dependents, unlisted := map[string]tree{}, map[string]error{}
	for namespace, owners := range byNamespace {
		dependents[namespace], _, unlisted[namespace] = r.listDependents(ctx, namespace, owners)
	}

	var workers errgroup.Group
	workers.SetLimit(r.familiesAtOnce())
	for _, k := range roots {
		workers.Go(func() error {
			r.inLine.Delete(k) // Before the read, so that the watch passes over no later change.
			if root, err := r.get(ctx, k); root == nil || unlisted[k.Namespace] != nil {
				r.record(ctx, k, stamp.Step{}, cmp.Or(err, unlisted[k.Namespace]))
			} else {
				r.moveFamily(ctx, root, r.readOwners(ctx), dependents[k.Namespace])
			}
			return nil
		})
	}
	_ = workers.Wait() // They report to progress.
}

// confirmShardGone reads the Lease of a shard that a root is about to leave without a drain. The
// table lags behind a shard that has come back under the same name and is already at work.
func (r *runner) confirmShardGone(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	members, shard := r.rules.Ring.Spec.Members, obj.Labels[r.rules.ShardLabel]
	if members.DrainLabel == "" || goal.Claim != nil || shard == "" || shard == step.Meta.Labels[r.rules.ShardLabel] {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(members.LeaseSelector)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease := &coordinationv1.Lease{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: members.Namespace, Name: shard}, lease); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the Lease of shard %s: %w", shard, err)
	}
	if read := assign.ReadShardLease(lease); read.Problem == "" && selector.Matches(labels.Set(lease.Labels)) {
		return apierrors.NewConflict(obj.Resource.GroupResource(), obj.Name, errors.New("its shard has come back"))
	}
	return nil
}
