package backfill

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

// maxWaitingOwners bounds the memory of owners that wait for a list. They share one of their namespace, so more is
// faster.
const maxWaitingOwners = 2000

// families lists the dependents of owners that move, and has a worker advance each family.
type families struct {
	rules    *stamp.Rules
	objects  *objects.Client
	goals    *goals
	worker   *worker
	queue    *queue
	unlisted *unlisted
	// atOnce is how many families may be moving.
	atOnce int
}

// run serves the unlisted owners until ctx ends.
func (f families) run(ctx context.Context) {
	f.unlisted.Run(ctx, f.atOnce, func(namespace string, owners map[stamp.ID]*stamp.Object) batch.Cost {
		return f.move(ctx, namespace, slices.Collect(maps.Values(owners)))
	})
}

// move advances some owners of one namespace, with one list of their dependents.
func (f families) move(ctx context.Context, namespace string, owners []*stamp.Object) batch.Cost {
	began := time.Now()
	tree, err := f.list(ctx, namespace, owners)
	cost := batch.Cost{Objects: tree.Listed, Time: time.Since(began)}
	workqueue.ParallelizeUntil(ctx, f.atOnce, len(owners), func(i int) {
		id, owner, err := owners[i].ID(), owners[i], err
		// Its own lock would not stop its dependents, which are patched first. It may have become busy while it waited for
		// the list, or have come from a watch that lags.
		if err == nil && (owner.Resource.CanBeBusy() || f.worker.recent.get(id) != nil) {
			owner, err = get(ctx, f.objects, id)
		}
		switch {
		case err != nil:
			f.queue.fail(ctx, id, err)
		case owner == nil:
			f.queue.done(id)
		default:
			f.worker.advance(ctx, owner, f.goals.ReadOwners(ctx), tree)
		}
	})
	return cost
}

func (f families) list(ctx context.Context, namespace string, owners []*stamp.Object) (*family.Tree, error) {
	tree, err := family.Query{Rules: f.rules, Namespace: namespace, ByClaim: true}.List(ctx, f.objects, owners...)
	if err != nil {
		err = fmt.Errorf("finding its dependents: %w", err)
	}
	return tree, err
}

// MoveInOrder implements named.Families.
func (f families) MoveInOrder(ctx context.Context, roots []stamp.ID, begin func(stamp.ID)) {
	for ids := range slices.Chunk(roots, maxWaitingOwners) {
		f.moveRoots(ctx, ids, begin)
	}
}

// moveRoots moves the families of some roots, which share one list of each namespace.
func (f families) moveRoots(ctx context.Context, ids []stamp.ID, begin func(stamp.ID)) {
	byNamespace := map[string][]*stamp.Object{}
	for _, id := range ids {
		root := &stamp.Object{Resource: id.Resource, ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}}
		byNamespace[id.Namespace] = append(byNamespace[id.Namespace], root)
	}
	trees, listErrs := map[string]*family.Tree{}, map[string]error{}
	for namespace, owners := range byNamespace {
		trees[namespace], listErrs[namespace] = f.list(ctx, namespace, owners)
	}
	workqueue.ParallelizeUntil(ctx, f.atOnce, len(ids), func(i int) {
		id := ids[i]
		begin(id)
		if root, err := get(ctx, f.objects, id); root == nil || listErrs[id.Namespace] != nil {
			f.queue.finish(ctx, id, stamp.Step{}, cmp.Or(err, listErrs[id.Namespace]))
		} else {
			f.worker.advance(ctx, root, f.goals.ReadOwners(ctx), trees[id.Namespace])
		}
	})
}
