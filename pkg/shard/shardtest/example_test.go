package shardtest_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/pkg/shard/shardtest"
)

type Reconciler struct{ client.Client }

func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	return ctrl.Result{}, client.IgnoreNotFound(r.Get(ctx, req.NamespacedName, &corev1.ConfigMap{}))
}

func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(shard.Guard(mgr, &corev1.ConfigMap{}, r))
}

func Example() {
	// In a test, this is t.Fatal or Expect(err).NotTo(HaveOccurred()).
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx, env := context.Background(), &envtest.Environment{}
	config, err := env.Start()
	must(err)
	defer func() { must(env.Stop()) }()

	ring, err := shardtest.Start(ctx, shardtest.Options{
		Config: config,
		Ring:   &v1alpha1.Ring{Spec: v1alpha1.RingSpec{Resources: []v1alpha1.Resource{{Resource: "configmaps"}}}},
		SetUp:  func(mgr ctrl.Manager) error { return (&Reconciler{mgr.GetClient()}).SetupWithManager(mgr) },
	})
	must(err)
	defer func() { must(ring.Close()) }()

	c, err := client.New(config, client.Options{})
	must(err)
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "colours"}}
	must(c.Create(ctx, obj))

	before, err := ring.Holder(ctx, obj)
	must(err)
	must(ring.Move(ctx, obj))
	after, err := ring.Holder(ctx, obj)
	must(err)
	fmt.Println("moved:", after != before)

	// The first member gets the object back. Check here that it carries on where the other left off.
	must(ring.Crash(ctx, after))
}
