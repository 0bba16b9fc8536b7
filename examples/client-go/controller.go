package main

import (
	"context"
	"errors"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const workers = 4

// controller knows nothing of sharding.
type controller struct {
	clientset   kubernetes.Interface
	factory     informers.SharedInformerFactory
	accounts    corelisters.ServiceAccountLister
	configMaps  corelisters.ConfigMapLister
	queue       workqueue.TypedRateLimitingInterface[cache.ObjectName]
	syncHandler func(context.Context, cache.ObjectName) error
}

func newController(clientset kubernetes.Interface, factory informers.SharedInformerFactory) (*controller, error) {
	accounts, configMaps := factory.Core().V1().ServiceAccounts(), factory.Core().V1().ConfigMaps()
	c := &controller{
		clientset: clientset, factory: factory, accounts: accounts.Lister(), configMaps: configMaps.Lister(),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]()),
	}
	c.syncHandler = c.syncAccount
	// A ConfigMap has its account's name, so one handler does for both.
	enqueue := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			c.queue.Add(name)
		}
	}
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) }, DeleteFunc: enqueue,
	}
	_, accountsErr := accounts.Informer().AddEventHandler(handler)
	_, configMapsErr := configMaps.Informer().AddEventHandler(handler)
	return c, errors.Join(accountsErr, configMapsErr)
}

func (c *controller) run(ctx context.Context) error {
	context.AfterFunc(ctx, c.queue.ShutDown)
	c.factory.WaitForCacheSync(ctx.Done())
	var running sync.WaitGroup
	for range workers {
		running.Go(func() { c.work(ctx) })
	}
	running.Wait()
	return nil
}

func (c *controller) work(ctx context.Context) {
	for name, shutDown := c.queue.Get(); !shutDown && ctx.Err() == nil; name, shutDown = c.queue.Get() {
		if err := c.syncHandler(ctx, name); err != nil {
			klog.ErrorS(err, "Could not sync; retrying", "account", name)
			c.queue.AddRateLimited(name)
		} else {
			c.queue.Forget(name)
		}
		c.queue.Done(name)
	}
}

func (c *controller) syncAccount(ctx context.Context, name cache.ObjectName) error {
	account, err := c.accounts.ServiceAccounts(name.Namespace).Get(name.Name)
	if apierrors.IsNotFound(err) {
		return nil // The garbage collector deletes the ConfigMap.
	} else if err != nil {
		return err
	}
	data := map[string]string{"user": "system:serviceaccount:" + name.Namespace + ":" + name.Name}
	writer := c.clientset.CoreV1().ConfigMaps(name.Namespace)
	switch stored, err := c.configMaps.ConfigMaps(name.Namespace).Get(name.Name); {
	case apierrors.IsNotFound(err):
		owner := metav1.OwnerReference{
			APIVersion: "v1", Kind: "ServiceAccount", Name: account.Name, UID: account.UID, Controller: new(true),
		}
		configMap := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name.Name, OwnerReferences: []metav1.OwnerReference{owner}}, Data: data,
		}
		_, err = writer.Create(ctx, configMap, metav1.CreateOptions{})
		return err
	case err != nil:
		return err
	case !metav1.IsControlledBy(stored, account):
		return errors.New("a ConfigMap of that name exists and is not this account's")
	case !maps.Equal(stored.Data, data):
		configMap := stored.DeepCopy()
		configMap.Data = data
		_, err = writer.Update(ctx, configMap, metav1.UpdateOptions{})
		return err
	default:
		return nil
	}
}
