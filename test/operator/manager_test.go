package operator_test

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
)

func inNamespace(namespace string) cache.Options {
	return cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}
}

// onManager builds the operator on controller-runtime, as a member of the namespace's Ring if it is sharded.
func onManager(namespace string, sharded bool) (run func(context.Context) error, err error) {
	mgr, err := ctrl.NewManager(cluster.Config, ctrl.Options{
		Cache: inNamespace(namespace), Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{
			SkipNameValidation: new(true),
		},
	})
	if err != nil {
		return nil, err
	}
	host := mgr
	if sharded {
		host, err = shard.Join(mgr, shard.Options{
			Ring: namespace, LeaseDuration: leaseDuration, Cache: inNamespace(namespace),
		})
		if err != nil {
			return nil, err
		}
	}
	o := &operator{reads: clientReads{host.GetClient(), namespace}, writer: host.GetClient(), namespace: namespace}
	toApps := handler.EnqueueRequestsFromMapFunc(func(
		ctx context.Context, changed client.Object,
	) (requests []ctrl.Request) {
		for _, name := range o.appsToTell(ctx, changed) {
			requests = append(requests, ctrl.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}})
		}
		return requests
	})
	build := func(kind client.Object) *ctrl.Builder {
		return ctrl.NewControllerManagedBy(host).For(kind).
			WithOptions(controller.Options{
				RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](time.Millisecond, time.Second),
			})
	}
	guard := func(kind client.Object, do func(context.Context, string) error) reconcile.Reconciler {
		return shard.Guard(host, kind, reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, do(ctx, req.Name)
		}))
	}
	return mgr.Start, errors.Join(
		host.GetFieldIndexer().IndexField(context.Background(), &corev1.ConfigMap{}, hostIndex, hostOf),
		build(&corev1.ConfigMap{}).Watches(&corev1.ConfigMap{}, toApps).Watches(&corev1.Secret{}, toApps).
			Watches(&corev1.Pod{}, toApps).
			Owns(&appsv1.StatefulSet{}).Complete(guard(&corev1.ConfigMap{}, o.reconcileApp)),
		build(&corev1.Pod{}).Owns(&appsv1.StatefulSet{}).Complete(guard(&corev1.Pod{}, o.reconcilePod)),
	)
}

type clientReads struct {
	client.Reader
	namespace string
}

func get[T client.Object](ctx context.Context, r clientReads, name string, obj T) (none T, _ error) {
	if err := r.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: name}, obj); err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return obj, nil
}

func list[T client.Object](
	ctx context.Context, r clientReads, into client.ObjectList, opts ...client.ListOption,
) (items []T, _ error) {
	if err := r.List(ctx, into, append(opts, client.InNamespace(r.namespace))...); err != nil {
		return nil, err
	}
	err := meta.EachListItem(into, func(item runtime.Object) error {
		items = append(items, item.(T))
		return nil
	})
	return items, err
}

func (r clientReads) app(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return get(ctx, r, name, &corev1.ConfigMap{})
}

func (r clientReads) apps(ctx context.Context) ([]*corev1.ConfigMap, error) {
	return list[*corev1.ConfigMap](ctx, r, &corev1.ConfigMapList{})
}

func (r clientReads) appsOnHost(ctx context.Context, host string) ([]*corev1.ConfigMap, error) {
	return list[*corev1.ConfigMap](ctx, r, &corev1.ConfigMapList{}, client.MatchingFields{hostIndex: host})
}

func (r clientReads) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	return get(ctx, r, name, &corev1.Secret{})
}

func (r clientReads) temporarySecrets(ctx context.Context) ([]*corev1.Secret, error) {
	return list[*corev1.Secret](ctx, r, &corev1.SecretList{}, client.HasLabels{labelTemporary})
}

func (r clientReads) statefulSet(ctx context.Context, name string) (*appsv1.StatefulSet, error) {
	return get(ctx, r, name, &appsv1.StatefulSet{})
}

func (r clientReads) pod(ctx context.Context, name string) (*corev1.Pod, error) {
	return get(ctx, r, name, &corev1.Pod{})
}

func (r clientReads) podsOf(ctx context.Context, app types.UID) ([]*corev1.Pod, error) {
	return list[*corev1.Pod](ctx, r, &corev1.PodList{}, client.MatchingLabels{labelApp: string(app)})
}
