package sharding

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestBackgroundWorkEndsWithItsObjectAndHoldsUpTheHandover(t *testing.T) {
	s, log := startRing(t), &journal{}
	objects := s.fill()
	finish := make(chan struct{})
	do := func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
		if r.GetCache().Get(ctx, req.NamespacedName, &corev1.ConfigMap{}) == nil {
			shard.Go(ctx, func(ctx context.Context) {
				log.add(r.name + " began " + req.Name)
				<-ctx.Done()
				log.add(r.name + " lost " + req.Name)
				if req.Name == "11" {
					<-finish
				}
			})
		}
		return ctrl.Result{}, nil
	}
	a := s.start("a", shard.Options{}, do)
	for _, obj := range objects {
		log.await(t, "a began "+obj.Name, 1)
	}

	testbed.Must(t, s.Client.Delete(t.Context(), objects[0]))
	log.await(t, "a lost 0", 1)
	s.rekey(objects[1], 2)
	log.await(t, "a lost 1", 1)
	log.await(t, "a began 1", 2)

	b := s.start("b", shard.Options{}, do)
	log.await(t, "a lost 11", 1)
	log.await(t, "b began 10", 1)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonHandingOver)
	testbed.Equal(t, "b's work on the object that a has not let go", log.count("b began 11"), 0)
	testbed.Equal(t, "the ends of work on an object that stays", log.count("a lost 2"), 0)
	close(finish)
	log.await(t, "b began 11", 1)
	s.settle(a, b)

	testbed.Must(t, a.stop())
	testbed.Equal(t, "the ends of that work once a has stopped", log.count("a lost 2"), 1)
}

func TestAStrayGoroutineCannotWriteOnceItsObjectHasMoved(t *testing.T) {
	s := startRing(t)
	obj := s.fill()[0]
	contexts := make(chan context.Context, 10)
	a := s.start("a", shard.Options{}, func(ctx context.Context, _ *replica, req ctrl.Request) (ctrl.Result, error) {
		if req.Name == "0" {
			contexts <- context.WithoutCancel(ctx)
		}
		return ctrl.Result{}, nil
	})
	stray := <-contexts
	testbed.Must(t, a.GetClient().Create(stray, &corev1.Secret{ObjectMeta: s.Meta("before")}))
	s.rekey(obj, 5)
	s.AwaitLabel(obj, s.partition, "5")
	if err := a.GetClient().Create(stray, &corev1.Secret{ObjectMeta: s.Meta("after")}); !errors.Is(err, shard.ErrFenced) {
		t.Errorf("the write returned %v, want ErrFenced", err)
	}
}
