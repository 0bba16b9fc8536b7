package named

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
)

// keyMover moves roots a key at a time. A sweep goes a resource at a time, which would keep roots that share a key on
// different shards for as long as the whole move takes.
type keyMover struct {
	rules    stamp.Stamper
	objects  *objects.Client
	goals    Goals
	progress *progress.Record

	// pending has the IDs of the roots that wait for their turn. The watches leave those alone.
	pending syncmap.Map[stamp.ID, bool]
}

// run leaves whatever it misses to the sweep that follows.
func (m *keyMover) run(ctx context.Context, families Families) {
	hasKey := func(res v1alpha1.Resource) bool { return res.KeyExpression != "" }
	if m.rules.Shards == nil || !slices.ContainsFunc(m.rules.Ring.Spec.Resources, hasKey) {
		return
	}
	m.progress.BeginSweep()
	roots := slices.Concat(slices.Collect(maps.Values(m.rootsByKey(ctx)))...)
	// A root ceases to be pending before it is read, so that the watch passes over no later change.
	families.MoveInOrder(ctx, roots, m.pending.Delete)
}

// rootsByKey returns the roots that can move at once.
func (m *keyMover) rootsByKey(ctx context.Context) map[string][]stamp.ID {
	byKey := map[string][]stamp.ID{}
	for _, res := range m.rules.Resources {
		if !res.CanBeRoot {
			continue
		}
		// The sweep reports a list that fails.
		_ = m.objects.Each(ctx, res, metav1.NamespaceAll, "", func(obj *stamp.Object) error {
			m.progress.Checked()
			if len(m.rules.Claims(obj)) > 0 {
				return nil
			}
			if goal, err := m.goals.Of(ctx, obj, nil); err == nil && goal.InScope && m.rules.Next(obj, goal).Moves {
				byKey[goal.Key] = append(byKey[goal.Key], obj.ID())
				m.pending.Set(obj.ID(), true)
				m.progress.Add(obj.ID())
			}
			return nil
		})
	}
	return byKey
}
