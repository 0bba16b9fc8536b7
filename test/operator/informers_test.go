package operator_test

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/pkg/shard"
)

// onInformers builds the operator on client-go, as a member of the namespace's Ring.
func onInformers(namespace string) (run func(context.Context) error, err error) {
	member, err := shard.NewForConfig(cluster.Config, shard.Options{
		Ring: namespace, LeaseDuration: leaseDuration, Cache: inNamespace(namespace),
	})
	if err != nil {
		return nil, err
	}
	writer, err := client.New(member.GetConfig(), client.Options{})
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(member.GetConfig()), 0)
	if err := shard.UseInformers(member, factory, &corev1.ConfigMap{}, &corev1.Secret{}, &corev1.Pod{},
		&appsv1.StatefulSet{}); err != nil {
		return nil, err
	}
	o := &operator{reads: listerReads{factory, namespace}, writer: writer, namespace: namespace}
	apps := newWorker(member, &corev1.ConfigMap{}, namespace, o.reconcileApp)
	pods := newWorker(member, &corev1.Pod{}, namespace, o.reconcilePod)
	changed := func(item any) {
		obj := item.(client.Object)
		apps.add(o.appsToTell(context.Background(), obj)...)
		if _, isPod := obj.(*corev1.Pod); isPod {
			pods.add(obj.GetName())
		} else if owner := metav1.GetControllerOf(obj); owner != nil && owner.Kind == "Pod" {
			pods.add(owner.Name)
		}
	}
	core := factory.Core().V1()
	errs := []error{
		core.ConfigMaps().Informer().AddIndexers(toolscache.Indexers{
			hostIndex: func(item any) ([]string, error) { return hostOf(item.(client.Object)), nil },
		}),
	}
	for _, informer := range []toolscache.SharedInformer{
		core.ConfigMaps().Informer(), core.Secrets().Informer(), core.Pods().Informer(),
		factory.Apps().V1().StatefulSets().Informer(),
	} {
		_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: changed, UpdateFunc: func(_, item any) { changed(item) }, DeleteFunc: changed,
		})
		errs = append(errs, err)
	}
	return func(ctx context.Context) error {
		factory.Start(ctx.Done())
		return member.Run(ctx, func(ctx context.Context) error {
			var workers sync.WaitGroup
			workers.Go(func() { apps.run(ctx) })
			workers.Go(func() { pods.run(ctx) })
			workers.Wait()
			return nil
		})
	}, errors.Join(errs...)
}

type worker struct {
	queue     workqueue.TypedDelayingInterface[toolscache.ObjectName]
	sync      func(context.Context, toolscache.ObjectName) error
	namespace string
}

func newWorker(
	member *shard.Member, kind client.Object, namespace string, do func(context.Context, string) error,
) *worker {
	queue := workqueue.NewTypedDelayingQueue[toolscache.ObjectName]()
	return &worker{
		queue, shard.GuardSync(member, kind, queue.AddAfter,
			func(ctx context.Context, key toolscache.ObjectName) error { return do(ctx, key.Name) }), namespace,
	}
}

func (w *worker) add(names ...string) {
	for _, name := range names {
		w.queue.Add(toolscache.NewObjectName(w.namespace, name))
	}
}

func (w *worker) run(ctx context.Context) {
	context.AfterFunc(ctx, w.queue.ShutDown)
	for key, shutDown := w.queue.Get(); !shutDown; key, shutDown = w.queue.Get() {
		if w.sync(ctx, key) != nil {
			w.queue.AddAfter(key, 50*time.Millisecond)
		}
		w.queue.Done(key)
	}
}

type listerReads struct {
	factory   informers.SharedInformerFactory
	namespace string
}

func copied[T client.Object](obj T, err error) (none T, _ error) {
	if err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return obj.DeepCopyObject().(T), nil
}

func (r listerReads) app(_ context.Context, name string) (*corev1.ConfigMap, error) {
	return copied(r.factory.Core().V1().ConfigMaps().Lister().ConfigMaps(r.namespace).Get(name))
}

func (r listerReads) apps(context.Context) ([]*corev1.ConfigMap, error) {
	return r.factory.Core().V1().ConfigMaps().Lister().List(labels.Everything())
}

func (r listerReads) appsOnHost(_ context.Context, host string) (apps []*corev1.ConfigMap, _ error) {
	items, err := r.factory.Core().V1().ConfigMaps().Informer().GetIndexer().ByIndex(hostIndex, host)
	for _, item := range items {
		apps = append(apps, item.(*corev1.ConfigMap))
	}
	return apps, err
}

func (r listerReads) secret(_ context.Context, name string) (*corev1.Secret, error) {
	return copied(r.factory.Core().V1().Secrets().Lister().Secrets(r.namespace).Get(name))
}

func (r listerReads) temporarySecrets(context.Context) ([]*corev1.Secret, error) {
	return r.factory.Core().V1().Secrets().Lister().Secrets(r.namespace).
		List(labels.Set{labelTemporary: "yes"}.AsSelector())
}

func (r listerReads) statefulSet(_ context.Context, name string) (*appsv1.StatefulSet, error) {
	return copied(r.factory.Apps().V1().StatefulSets().Lister().StatefulSets(r.namespace).Get(name))
}

func (r listerReads) pod(_ context.Context, name string) (*corev1.Pod, error) {
	return copied(r.factory.Core().V1().Pods().Lister().Pods(r.namespace).Get(name))
}

func (r listerReads) podsOf(_ context.Context, app types.UID) ([]*corev1.Pod, error) {
	return r.factory.Core().V1().Pods().Lister().Pods(r.namespace).List(labels.Set{labelApp: string(app)}.AsSelector())
}
