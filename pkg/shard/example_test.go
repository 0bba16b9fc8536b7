package shard_test

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/pkg/shard"
)

type Reconciler struct{ client.Client }

func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	// Not found means deleted here, as in any controller. It never means moved.
	return ctrl.Result{}, client.IgnoreNotFound(r.Get(ctx, req.NamespacedName, &appsv1.Deployment{}))
}

func ExampleJoin() {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		panic(err)
	}
	member, err := shard.Join(mgr, shard.Options{Ring: "apps"})
	if err != nil {
		panic(err)
	}
	err = ctrl.NewControllerManagedBy(member).For(&appsv1.Deployment{}).Owns(&corev1.Service{}).
		Complete(shard.Guard(member, &appsv1.Deployment{}, &Reconciler{member.GetClient()}))
	if err != nil {
		panic(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		panic(err)
	}
}

// The member has a cache of its own, so give it the manager's cache options too.
func ExampleOptions() {
	scope := cache.Options{DefaultNamespaces: map[string]cache.Config{"shop": {}}}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Cache: scope})
	if err != nil {
		panic(err)
	}
	if _, err := shard.Join(mgr, shard.Options{Ring: "apps", Cache: scope}); err != nil {
		panic(err)
	}
}

func ExampleWithoutStamps() {
	labels := map[string]string{"app": "storefront", "shop.signet.dev/partition": "135", "signet.dev/paused": "false"}
	fmt.Println(shard.WithoutStamps(labels))
	// Output: map[app:storefront]
}
