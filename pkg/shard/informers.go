package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
)

// UseInformers makes a generated SharedInformerFactory hand out the member's informers for the kinds of
// objs, which cache only the member's partitions until a sync reads beyond them. Name each of the Ring's kinds
// that the controller reads, before anything asks the factory for them. Go infers the type parameters.
//
// The factory's resync periods apply to these informers. Its namespace, list options and transform do
// not: set those in Options.Cache, which may name one namespace at most. The informers sync only once
// the member runs, so wait for them inside the function given to [Member.Run].
func UseInformers[Clientset any, NewInformer ~func(Clientset, time.Duration) toolscache.SharedIndexInformer](
	m *Member, factory interface {
		InformerFor(runtime.Object, NewInformer) toolscache.SharedIndexInformer
	}, objs ...client.Object,
) error {
	for _, obj := range objs {
		ours, err := m.newFactoryInformer(obj)
		if err != nil {
			return fmt.Errorf("making the member's informer for %T: %w", obj, err)
		}
		used := factory.InformerFor(obj, func(_ Clientset, resync time.Duration) toolscache.SharedIndexInformer {
			ours.resync = resync
			return ours
		})
		if used != ours {
			return fmt.Errorf(
				"the factory already has an informer for %T: call UseInformers once, before anything asks the factory for "+
					"that kind", obj,
			)
		}
	}
	return nil
}

// factoryInformer is one of the member's informers as a factory sees it.
type factoryInformer struct {
	toolscache.SharedIndexInformer
	// events is what handlers are added to. It hides moves, which SharedIndexInformer may report as deletions.
	events cache.Informer
	resync time.Duration
	member *Member
	store  listerStore
}

func (i *factoryInformer) GetStore() toolscache.Store { return i.store }

func (i *factoryInformer) GetIndexer() toolscache.Indexer { return i.store }

func (m *Member) newFactoryInformer(obj client.Object) (*factoryInformer, error) {
	events, err := m.GetCache().GetInformer(context.Background(), obj, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	informer, ok := events.(toolscache.SharedIndexInformer)
	if !ok {
		parent, standalone := m.Manager.(*unstartedManager)
		if !standalone {
			return nil, errors.New("only a member from NewForConfig can give a lister a cache that is limited to a namespace")
		}
		all := parent.informersOf(obj)
		if len(all) != 1 {
			return nil, fmt.Errorf("a lister reads one namespace or all, but Options.Cache names %d", len(all))
		}
		informer = all[0]
	}
	kind, err := apiutil.GVKForObject(obj, m.GetScheme())
	store := listerStore{Indexer: informer.GetIndexer(), member: m, kind: kind, resource: m.resourceOfKind(kind)}
	return &factoryInformer{SharedIndexInformer: informer, events: events, member: m, store: store}, err
}

func (i *factoryInformer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

// RunWithContext starts nothing, because the member runs the informer.
func (i *factoryInformer) RunWithContext(ctx context.Context) {
	if sleep.For(ctx, 10*time.Second) && !i.member.started.Load() {
		i.member.log.Info(
			"The factory was started but the member was not, so its informers cannot sync; wait for them inside the function " +
				"given to Member.Run",
		)
	}
	<-ctx.Done()
}

// SetTransform ignores the factory's transform, which would replace the one from Options.Cache.
func (*factoryInformer) SetTransform(toolscache.TransformFunc) error { return nil }

func (i *factoryInformer) AddEventHandler(
	handler toolscache.ResourceEventHandler,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{})
}

func (i *factoryInformer) AddEventHandlerWithResyncPeriod(
	handler toolscache.ResourceEventHandler, period time.Duration,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &period})
}

func (i *factoryInformer) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	opts.ResyncPeriod = cmp.Or(opts.ResyncPeriod, &i.resync)
	return i.events.AddEventHandlerWithOptions(handler, opts)
}

func (i *factoryInformer) RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error {
	return i.events.RemoveEventHandler(handle)
}
