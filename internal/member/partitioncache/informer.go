package partitioncache

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// informer runs on a partitionWatch. It hides markers and moves from its handlers, which would take them for deletions.
type informer struct {
	toolscache.SharedIndexInformer
	watch    *partitionWatch
	register func(*partitionWatch) (unregister func())
}

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) RunWithContext(ctx context.Context) {
	// Adding a handler fails only on an informer that has stopped.
	_, _ = i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(
		item any,
	) {
		if obj, ok := item.(client.Object); ok && obj.GetName() == flushName {
			select {
			case i.watch.flushed <- struct{}{}:
			default: // The watch has stopped waiting, and the informer is about to end.
			}
		}
	}}, 0)
	defer i.register(i.watch)()
	i.SharedIndexInformer.RunWithContext(ctx)
}

// SetTransform keeps markers from the transform, and puts back the Ring's labels if it drops them.
func (i *informer) SetTransform(transform toolscache.TransformFunc) error {
	if transform == nil {
		return nil
	}
	names := i.watch.labels
	keepingLabels := func(item any) (any, error) {
		obj, ok := item.(client.Object)
		if !ok || obj.GetUID() == markerUID {
			return item, nil
		}
		before := obj.GetLabels()
		kept := [...][2]string{{names.Partition, before[names.Partition]}, {names.Drain, before[names.Drain]}}
		quarantine, isQuarantined := before[names.Quarantine]
		item, err := transform(item)
		obj, ok = item.(client.Object)
		if ok && err == nil {
			if isQuarantined {
				obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{names.Quarantine: quarantine}))
			}
			for _, label := range kept {
				if after := obj.GetLabels(); after[label[0]] != label[1] {
					obj.SetLabels(labels.Merge(after, labels.Set{label[0]: label[1]}))
				}
			}
		}
		return item, err
	}
	if err := i.SharedIndexInformer.SetTransform(keepingLabels); err != nil {
		return err
	}
	i.watch.trimWith(keepingLabels)
	return nil
}

func (i *informer) AddEventHandler(
	handler toolscache.ResourceEventHandler,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandler(moveFilter{handler, i.watch})
}

func (i *informer) AddEventHandlerWithResyncPeriod(
	handler toolscache.ResourceEventHandler, period time.Duration,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(moveFilter{handler, i.watch}, period)
}

func (i *informer) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler, opts toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithOptions(moveFilter{handler, i.watch}, opts)
}

type moveFilter struct {
	toolscache.ResourceEventHandler
	watch *partitionWatch
}

// OnAdd shows a gained object as part of an initial list, which controller-runtime queues at low priority.
func (h moveFilter) OnAdd(obj any, isInInitialList bool) {
	h.ResourceEventHandler.OnAdd(obj, isInInitialList || h.watch.isGained(client.ObjectKeyFromObject(obj.(client.Object))))
}

// OnUpdate announces an object as new if it comes out of a drain, or was only an input to a guarded controller.
// Requests for it were dropped until now, and a predicate would ignore an update of its labels alone.
func (h moveFilter) OnUpdate(oldObj, newObj any) {
	before, after := h.watch.labels.EntryOf(oldObj.(client.Object)), h.watch.labels.EntryOf(newObj.(client.Object))
	f := h.watch.filter()
	arrives := f.isInput(before.Partition) && !f.isInput(after.Partition) && len(h.watch.guards()) > 0
	if f.sharded && (arrives || (before.Draining && !after.Draining && !f.isInput(after.Partition))) {
		h.ResourceEventHandler.OnAdd(newObj, false)
		return
	}
	h.ResourceEventHandler.OnUpdate(oldObj, newObj)
}

func (h moveFilter) OnDelete(item any) {
	w := h.watch
	if obj, ok := item.(client.Object); ok {
		switch f := w.filter(); {
		case obj.GetUID() == markerUID:
			h.onMarker(obj)
			return
		case f.partial() && obj.GetLabels()[w.labels.Drain] == v1alpha1.DrainReleased:
			// An object in quarantine has been deleted or has moved. It is only queued, and the guard finds out which.
			if labels.Set(obj.GetLabels()).Has(w.labels.Quarantine) {
				h.tellGuardsDeleted(obj)
				h.ResourceEventHandler.OnAdd(obj, false)
			}
			return
		case f.sharded:
			h.tellGuardsDeleted(obj)
		}
	}
	h.ResourceEventHandler.OnDelete(item)
}

func (h moveFilter) tellGuardsDeleted(obj client.Object) {
	for _, guard := range h.watch.guards() {
		guard.Deleted(client.ObjectKeyFromObject(obj), h.watch.labels.EntryOf(obj).Partition)
	}
}

func (h moveFilter) onMarker(marker client.Object) {
	if marker.GetName() != announceName && marker.GetName() != gainName {
		return
	}
	name := toolscache.NewObjectName(marker.GetNamespace(), marker.GetGenerateName())
	if stored, ok, _ := h.watch.store.GetByKey(name.String()); ok {
		h.ResourceEventHandler.OnAdd(stored, marker.GetName() == gainName && h.watch.isGained(name.AsNamespacedName()))
	}
}
