package shard

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// informer is an informer on a feed. It keeps moves from looking like deletions to its handlers.
type informer struct {
	toolscache.SharedIndexInformer
	feed  *feed
	feeds *feedSet
}

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) RunWithContext(ctx context.Context) {
	// It cannot fail before the informer has run.
	_, _ = i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(item any) {
		if obj, ok := item.(client.Object); ok && obj.GetName() == flushName {
			select {
			case i.feed.flushed <- struct{}{}:
			default: // The feed has stopped waiting, and the informer is about to end.
			}
		}
	}}, 0)
	defer i.feeds.register(i.feed)()
	i.SharedIndexInformer.RunWithContext(ctx)
}

// SetTransform keeps markers from the transform, and puts back the Ring's labels if it drops them.
func (i *informer) SetTransform(transform toolscache.TransformFunc) error {
	if transform == nil {
		return nil
	}
	names := i.feeds.labels
	return i.SharedIndexInformer.SetTransform(func(item any) (any, error) {
		obj, ok := item.(client.Object)
		if !ok || obj.GetUID() == markerUID {
			return item, nil
		}
		before := obj.GetLabels()
		kept := [...][2]string{{names.partition, before[names.partition]}, {names.drain, before[names.drain]}}
		item, err := transform(item)
		if obj, ok = item.(client.Object); ok && err == nil {
			for _, label := range kept {
				if after := obj.GetLabels(); after[label[0]] != label[1] {
					obj.SetLabels(labels.Merge(after, labels.Set{label[0]: label[1]}))
				}
			}
		}
		return item, err
	})
}

func (i *informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandler(moveAware{handler, i})
}

func (i *informer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(moveAware{handler, i}, period)
}

func (i *informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithOptions(moveAware{handler, i}, opts)
}

type moveAware struct {
	toolscache.ResourceEventHandler
	informer *informer
}

// OnUpdate announces an object that comes out of a drain as new. Requests for it were dropped in the
// meantime, and a predicate would ignore an update of its labels alone.
func (h moveAware) OnUpdate(oldObj, newObj any) {
	drain := h.informer.feeds.labels.drain
	if oldObj.(client.Object).GetLabels()[drain] != "" && newObj.(client.Object).GetLabels()[drain] == "" && h.informer.feed.filter().sharded {
		h.OnAdd(newObj, false)
		return
	}
	h.ResourceEventHandler.OnUpdate(oldObj, newObj)
}

func (h moveAware) OnDelete(item any) {
	feed, names := h.informer.feed, h.informer.feeds.labels
	if obj, ok := item.(client.Object); ok {
		sharded := feed.filter().sharded
		if obj.GetUID() == markerUID || (sharded && obj.GetLabels()[names.drain] == v1alpha1.DrainReleased) {
			return
		}
		if sharded {
			h.informer.feeds.member.graves.bury(objectKey{feed.kind, client.ObjectKeyFromObject(obj)}, names.entryOf(obj).partition)
		}
	}
	h.ResourceEventHandler.OnDelete(item)
}
