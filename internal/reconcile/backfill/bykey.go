package backfill

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/stamp"
)

// keyMover moves the roots of a Ring with shard labels a key at a time. A sweep goes a resource at a
// time, which would keep roots that share a key on different shards for as long as the whole move takes.
type keyMover struct {
	*worker
	// pending has the IDs of the roots that wait for their turn. The watches leave those alone.
	pending syncmap.Map[stamp.ID, bool]
}

// run leaves whatever it misses to the sweep that follows.
func (m *keyMover) run(ctx context.Context) {
	keyed := slices.ContainsFunc(m.rules.Ring.Spec.Resources, func(res v1alpha1.Resource) bool { return res.KeyExpression != "" })
	if m.rules.Shards == nil || !keyed || m.suspended {
		return
	}
	m.progress.beginSweep()
	for ids := range slices.Chunk(slices.Concat(slices.Collect(maps.Values(m.rootsByKey(ctx)))...), maxWaitingOwners) {
		m.moveInOrder(ctx, ids)
	}
}

// rootsByKey returns the roots that can move at once.
func (m *keyMover) rootsByKey(ctx context.Context) map[string][]stamp.ID {
	byKey := map[string][]stamp.ID{}
	for _, res := range m.rules.Resources {
		if !res.CanBeRoot {
			continue
		}
		// The sweep reports a list that fails.
		_ = m.objects.Each(ctx, res, allNamespaces, "", func(obj *stamp.Object) error {
			m.progress.checked.Add(1)
			if len(m.rules.Claims(obj)) > 0 {
				return nil
			}
			if goal, err := m.goals.of(ctx, obj, nil); err == nil && goal.InScope && m.rules.Next(obj, goal).Moves {
				byKey[goal.Key] = append(byKey[goal.Key], obj.ID())
				m.pending.Set(obj.ID(), true)
				m.progress.add(obj.ID())
			}
			return nil
		})
	}
	return byKey
}

// moveInOrder moves the families of some roots, which share one list of each namespace.
func (m *keyMover) moveInOrder(ctx context.Context, ids []stamp.ID) {
	byNamespace := map[string][]*stamp.Object{}
	for _, id := range ids {
		root := &stamp.Object{Resource: id.Resource, ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}}
		byNamespace[id.Namespace] = append(byNamespace[id.Namespace], root)
	}
	trees, listErrs := map[string]*family.Tree{}, map[string]error{}
	for namespace, owners := range byNamespace {
		trees[namespace], listErrs[namespace] = m.listFamilies(ctx, namespace, owners)
	}
	workqueue.ParallelizeUntil(ctx, m.familiesAtOnce(), len(ids), func(i int) {
		id := ids[i]
		m.pending.Delete(id) // Before the read, so that the watch passes over no later change.
		if root, err := m.get(ctx, id); root == nil || listErrs[id.Namespace] != nil {
			m.queue.finish(ctx, id, stamp.Step{}, cmp.Or(err, listErrs[id.Namespace]))
		} else {
			m.advance(ctx, root, m.goals.readOwners(ctx), trees[id.Namespace])
		}
	})
}
