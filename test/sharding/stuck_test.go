package sharding

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// stuckQueue keeps its workers from stopping, as the priority queue of controller-runtime v0.23 and v0.24 sometimes
// does.
type stuckQueue struct {
	queue
	stuck   chan<- struct{}
	release <-chan struct{}
}

func (q stuckQueue) ShutDown() {
	close(q.stuck)
	<-q.release
	q.queue.ShutDown()
}

func TestAMemberLeavesAlthoughItsControllerCannotStop(t *testing.T) {
	s := startRing(t)
	r, stuck := s.newReplica("a", cluster.Config, ctrl.Options{}), make(chan struct{})
	s.join(r, shard.Options{})
	newQueue := func(_ string, limiter workqueue.TypedRateLimiter[ctrl.Request]) queue {
		return stuckQueue{workqueue.NewTypedRateLimitingQueue(limiter), stuck, t.Context().Done()}
	}
	idle := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
	testbed.Must(t, ctrl.NewControllerManagedBy(r.Member).For(&corev1.ConfigMap{}).
		WithOptions(controller.Options{NewQueue: newQueue}).Complete(shard.Guard(r.Member, &corev1.ConfigMap{}, idle)))
	s.settle(s.run(r))

	r.cancel()
	<-stuck
	testbed.Eventually(t, func() error {
		select {
		case <-r.done:
			return r.err
		default:
			return errors.New("the manager is still running")
		}
	})
	testbed.Equal(t, "the member's Lease", r.LeaseName(), "")
}
