package shard

import (
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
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

// tenantOf is the namespace until the controller has called a guard, or if it has none.
func (w *workers) tenantOf(req reconcile.Request) string {
	if g := w.guard.Load(); g != nil {
		return g.tenantOf(g.kind, req.NamespacedName)
	}
	return req.Namespace
}

// tenantOf has the partition stand for the key, because a member evaluates no expression.
func (m *Member) tenantOf(kind schema.GroupVersionKind, name types.NamespacedName) string {
	ring := m.membership.Tracker.Snapshot().Ring
	if ring == nil || !hasKeys(&ring.Spec, m.resourceOfKind(kind)) {
		return name.Namespace
	}
	seen, _, _ := m.cache.Locate(inflight.Key{Kind: kind.GroupKind(), NamespacedName: name})
	return "#" + strconv.Itoa(seen.Partition)
}

// hasKeys reports whether an expression gives the keys of a resource, or of its owners at any depth.
func hasKeys(spec *v1alpha1.RingSpec, resource schema.GroupResource) bool {
	line := []schema.GroupResource{resource}
	for i := 0; i < len(line); i++ {
		listed := spec.Resource(line[i])
		if listed == nil {
			continue
		}
		if listed.KeyExpression != "" {
			return true
		}
		for _, owner := range listed.Owners {
			if !slices.Contains(line, owner.GroupResource()) {
				line = append(line, owner.GroupResource())
			}
		}
	}
	return false
}
