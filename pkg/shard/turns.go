package shard

import (
	"reflect"
	"slices"
	"strconv"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/pkg/shard/internal/turns"
)

type (
	requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	queueMaker   = func(string, workqueue.TypedRateLimiter[reconcile.Request]) requestQueue
)

// takeTurns has tenants take turns in the queue that a controller is about to make, if that has priorities.
func (w *workers) takeTurns(newQueue reflect.Value) {
	if !newQueue.CanSet() {
		return
	}
	original, ok := reflect.TypeAssert[queueMaker](newQueue)
	if !ok {
		return
	}
	newQueue.Set(reflect.ValueOf(func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) requestQueue {
		queue := original(name, limiter)
		if withPriorities, ok := queue.(priorityqueue.PriorityQueue[reconcile.Request]); ok {
			return turns.Wrap(withPriorities, w.tenantOf)
		}
		return queue
	}))
}

// tenantOf has the partition stand for the key, because a member evaluates no expression. Until the controller has
// called a guard, or if it has none, the namespace stands for it.
func (w *workers) tenantOf(req reconcile.Request) string {
	g := w.guard.Load()
	if g == nil || !hasKeys(g.tracker.Snapshot().Ring) {
		return req.Namespace
	}
	seen, _, _ := g.locate(inflight.Key{Kind: g.kind.GroupKind(), NamespacedName: req.NamespacedName})
	return "#" + strconv.Itoa(seen.Partition)
}

func hasKeys(ring *v1alpha1.Ring) bool {
	return ring != nil && slices.ContainsFunc(ring.Spec.Resources, func(r v1alpha1.Resource) bool {
		return r.KeyExpression != ""
	})
}
