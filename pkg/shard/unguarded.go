package shard

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/signet-k8s/signet/internal/member/inflight"
)

// unguardedReporter counts the requests of controllers that lack the guard, and limits how often they are logged.
type unguardedReporter struct {
	requests atomic.Int64
	logs     sync.Map // of *rate.Sometimes, by resource
}

// isUnguarded reports whether a request comes from a reconcile that no guard began.
func isUnguarded(ctx context.Context) bool {
	_, guarded := inflight.WorkOf(ctx)
	return !guarded && controller.ReconcileIDFromContext(ctx) != ""
}

// reportUnguarded reports a request for one of the Ring's resources. Without a Ring, any resource may
// be one, and the controller runs on every replica.
func (m *Member) reportUnguarded(ctx context.Context, resource schema.GroupResource) {
	if ring := m.membership.Tracker.Snapshot().Ring; ring != nil && ring.Spec.Resource(resource) == nil {
		return
	}
	m.unguarded.requests.Add(1)
	sometimes, _ := m.unguarded.logs.LoadOrStore(resource, &rate.Sometimes{Interval: time.Minute})
	sometimes.(*rate.Sometimes).Do(func() {
		// The reconcile's logger names the controller.
		log.FromContext(ctx).Error(nil,
			"This controller is not guarded, so two replicas can work on one object: build it on the member, and wrap its "+
				"reconciler in shard.Guard",
			"ring", m.ring, "resource", resource.String())
	})
}
