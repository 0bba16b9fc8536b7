//go:build bench

package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
)

const (
	childIndex = "child"
	byName     = "gets its child by name"
	byUID      = "lists its children by UID"
	inShare    = "lists them with OwnShare"
	byAnyValue = "lists them by name, without OwnShare"
)

// childRead is a way for a reconcile to read its Secret.
type childRead struct {
	index client.IndexerFunc
	do    func(context.Context, client.Reader, *corev1.ConfigMap) error
}

var childReads = map[string]childRead{
	byName: {do: func(ctx context.Context, c client.Reader, root *corev1.ConfigMap) error {
		return c.Get(ctx, client.ObjectKeyFromObject(root), &corev1.Secret{})
	}},
	byUID: {
		index: func(child client.Object) []string { return []string{string(metav1.GetControllerOf(child).UID)} },
		do: func(ctx context.Context, c client.Reader, root *corev1.ConfigMap) error {
			return c.List(ctx, &corev1.SecretList{}, client.MatchingFields{childIndex: string(root.UID)})
		},
	},
	inShare:    listByName(shard.OwnShare),
	byAnyValue: listByName(),
}

func listByName(opts ...client.ListOption) childRead {
	return childRead{
		index: func(child client.Object) []string { return []string{child.GetName()} },
		do: func(ctx context.Context, c client.Reader, root *corev1.ConfigMap) error {
			return c.List(ctx, &corev1.SecretList{},
				append([]client.ListOption{client.MatchingFields{childIndex: root.Name}}, opts...)...)
		},
	}
}

// reads measures what a member caches and asks for, by how its reconciles read their children.
func (b *bench) reads(roots int) {
	b.createFamilies(roots)
	b.startServer()
	b.applyRing(leaseMembers)
	b.awaitCondition(v1alpha1.ConditionBackfilled)
	empty := b.startMember("-mode=empty")
	floor := float64(empty.report("/heap").LiveHeap)
	stop(empty)

	for _, way := range []string{byName, byUID, inShare, byAnyValue} {
		whole := b.startMember("-mode=unsharded", "-reads", way)
		b.await(time.Second, func() bool { return whole.report("/").Reconciles > 0 })
		var four fleet
		for len(four) < 4 {
			four = append(four, b.startMember("-reads", way))
			b.awaitShares(four)
		}
		all := append(fleet{whole}, four...)
		b.awaitIdle(all)
		newest, baseline := float64(four[3].report("/heap").LiveHeap)-floor, float64(whole.report("/heap").LiveHeap)-floor
		heap := row{
			name: "Cache heap of the newest of 4 members, if a reconcile " + way, measured: mebibytes(newest),
			baseline: mebibytes(baseline) + ", unsharded", ratio: times(newest / baseline),
		}
		if way != byAnyValue {
			heap.target, heap.met = "at most 0.3", newest <= 0.3*baseline
		}
		b.add(heap)

		edits, before, wholeBefore := min(roots, 1000), four.total(requests), fleet{whole}.total(requests)
		reconciled := four.total(reconciles)
		inParallel(edits, func(i int) error {
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"edit":%q}}}`, way)
			return b.Client.Patch(b.ctx, &corev1.ConfigMap{ObjectMeta: objectMeta(i)},
				client.RawPatch(types.MergePatchType, patch))
		})
		b.await(100*time.Millisecond, func() bool { return four.total(reconciles) >= reconciled+float64(edits) })
		b.awaitIdle(all)
		ours, theirs := four.total(requests)-before, fleet{whole}.total(requests)-wholeBefore
		b.add(row{
			fmt.Sprintf("Their requests in %d such reconciles", edits), fmt.Sprint(ours), fmt.Sprint(theirs, ", unsharded"), "",
			"no more", ours <= theirs,
		})
		for _, m := range all {
			stop(m)
		}
	}
}

func requests(s memberState) int64 { return s.Requests }
