package shardtest

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// An edit comes while its partition is being taken away, and the partition then comes back. The object
// never left the cache, so no event announces it again.
func TestGuardSyncKeepsAKeyWhosePartitionComesBack(t *testing.T) {
	s := newScope(t)
	began := make(chan struct{}, 1)
	finish := make(chan struct{})
	putBack := make(chan string, 1000)
	synced := make(chan string, 1000)
	opts := s.options(func(mgr ctrl.Manager) error {
		member, queue := mgr.(*shard.Member), workqueue.NewTypedDelayingQueue[cache.ObjectName]()
		factory := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(member.GetConfig()), 0)
		if err := shard.UseInformers(member, factory, &corev1.ConfigMap{}); err != nil {
			return err
		}
		addAfter := func(name cache.ObjectName, delay time.Duration) {
			if name.Namespace == s.Name {
				putBack <- name.Name
			}
			queue.AddAfter(name, delay)
		}
		syncHandler := shard.GuardSync(member, &corev1.ConfigMap{}, addAfter,
			func(_ context.Context, name cache.ObjectName) error {
				if name.Name == "slow" {
					began <- struct{}{}
					<-finish
				} else {
					synced <- name.Name
				}
				return nil
			})
		work := manager.RunnableFunc(func(ctx context.Context) error {
			context.AfterFunc(ctx, queue.ShutDown)
			for name, shutDown := queue.Get(); !shutDown; name, shutDown = queue.Get() {
				if err := syncHandler(ctx, name); err != nil {
					return err
				}
				queue.Done(name)
			}
			return nil
		})
		_, err := factory.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			UpdateFunc: func(_, obj any) { queue.Add(cache.MetaObjectToName(obj.(*corev1.ConfigMap))) },
		})
		return errors.Join(err, mgr.Add(work), mgr.Add(work))
	})
	ring, slow, edited := s.start(opts), s.configMap("slow", "key", "one"), s.configMap("edited", "key", "one")
	defer close(finish)
	holder := s.holder(ring, slow)
	s.Patch(slow, `{"data":{"edit":"1"}}`)
	receive(t, "the slow sync", began)
	wantError(t, s.abandonMove(ring, holder, slow), "context canceled")

	s.Patch(edited, `{"data":{"edit":"1"}}`)
	testbed.Equal(t, "the key that was put back", receive(t, "a key to be put back", putBack), "edited")
	testbed.Equal(t, "the syncs in a partition that was taken away", len(synced), 0)
	testbed.Must(t, ring.Move(t.Context(), slow))
	testbed.Equal(t, "the key that was synced", receive(t, "the edit's sync", synced), "edited")
}
