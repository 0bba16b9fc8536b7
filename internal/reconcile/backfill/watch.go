package backfill

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/reconcile/quarantine"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// longestPause limits the back-off of a resource that cannot be watched or listed.
	longestPause = 10 * time.Second
	// startPatience is how long the first sweep waits for a resource's watch.
	startPatience = 5 * time.Second
)

var errNoAnswer = errors.New("there is no answer in time")

// watcher queues the objects whose events show that they may need a write.
type watcher struct {
	rules       stamp.Stamper
	objects     *objects.Client
	namespaces  cache.Informer
	goals       *goals
	cuts        cuts
	queue       *queue
	progress    *progress.Record
	contests    *contest.Tracker
	deletions   deletionEvents
	recent      *recent
	skipped     *skipped
	quarantined *quarantine.Index
	// sweeps takes a namespace to sweep, or allNamespaces. interval is the usual time between two sweeps.
	sweeps   workqueue.TypedDelayingInterface[string]
	interval time.Duration
	// reserved reports whether an object is about to be moved anyway, in an order that an event must not upset.
	reserved func(stamp.ID) bool
}

// watch follows a resource's changes from now on, and asks for a sweep after each gap. It calls
// tried once the first attempt has begun, or the resource has been left out of the first sweep.
func (w *watcher) watch(ctx context.Context, res *stamp.Resource, tried func()) {
	head := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return w.objects.Head(ctx, res, opts)
	}
	slow := time.AfterFunc(startPatience, func() {
		w.skipped.add(res, errNoAnswer)
		tried()
	})
	defer tried()
	defer slow.Stop()
	// gaps counts those since the watch last worked.
	gaps := 0
	request.NewWatcher(request.Feed{
		Subject: res.GroupResource().String(), Lifetime: request.BriefWatch, LongestPause: longestPause, Probe: head,
		List: func(ctx context.Context) (string, error) {
			w.recent.reset()
			page, err := head(ctx, metav1.ListOptions{})
			isFirst := slow.Stop()
			if isFirst && err != nil {
				w.skipped.add(res, err)
			}
			tried()
			if err != nil {
				return "", err
			}
			if !isFirst {
				w.sweepAfterGap(gaps)
				gaps++
			}
			return meta.NewAccessor().ResourceVersion(page)
		},
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return w.objects.Watch(ctx, res, opts)
		},
		Handle: func(ctx context.Context, change watch.EventType, raw client.Object) {
			obj, err := objects.Convert(res, raw)
			if err != nil {
				w.recordFault(res, err)
			} else if change != watch.Bookmark {
				w.observe(ctx, change, obj)
			}
		},
		Report: func(err error, _ int) {
			w.recordFault(res, err)
			if err != nil {
				return
			}
			if gaps > 1 {
				w.sweeps.Add(allNamespaces) // The last gap's sweep may still be waiting.
			}
			gaps = 0
		},
	}).Run(ctx)
}

// sweepAfterGap waits ever longer while a watch has only gaps, or it would have every resource listed in a loop.
func (w *watcher) sweepAfterGap(earlier int) {
	const maxDoublings = 16
	pause := time.Duration(0)
	if earlier > 0 {
		pause = min(longestPause<<min(earlier-1, maxDoublings), w.interval)
	}
	w.sweeps.AddAfter(allNamespaces, pause)
}

func (w *watcher) recordFault(res *stamp.Resource, err error) {
	activity := "watching " + res.GroupResource().String()
	if err != nil {
		err = fmt.Errorf("%s: %w", activity, err)
	}
	w.progress.SetFault(activity, err)
}

func (w *watcher) observe(ctx context.Context, change watch.EventType, obj *stamp.Object) {
	id := obj.ID()
	w.quarantined.Observe(w.rules.Rules, obj, change != watch.Deleted)
	if change != watch.Modified {
		// This comes after the owner cache has changed, or a dependent that read it in between would be missed.
		defer w.queueDependents(id)
	}
	if change == watch.Deleted {
		if broken := w.goals.owners.unlink(obj); broken {
			w.cuts.recheck(id.Namespace)
		}
		w.recent.forget(id)
		w.goals.owners.forget(obj)
		w.goals.unreferenced.Forget(id)
		w.progress.Forget(id)
		w.contests.Forget(id.String())
		w.deletions.add(obj)
		return
	}
	if broken := w.goals.owners.link(obj, true); broken {
		w.cuts.recheck(id.Namespace)
	}
	w.recent.update(obj)
	needed, _ := w.goals.mayNeedWrite(ctx, obj, w.goals.owners.set)
	// An answer to a drain can be the last write, as it is for an object in quarantine.
	if (needed || w.progress.Get(id).State == progress.Draining) && !w.reserved(id) {
		// Nothing could have named it before it existed, so it has no dependents to take along.
		if _, placed := w.rules.PlaceOf(obj.Labels); change == watch.Added && obj.GenerateName != "" && !placed {
			w.progress.Update(id, func(entry *progress.Waiter) { entry.JustNamed = true })
		}
		w.recent.add(obj)
		w.queue.add(id)
	}
}

func (w *watcher) queueDependents(owner stamp.ID) {
	for _, dependent := range w.goals.unreferenced.Dependents(owner) {
		w.queue.add(dependent)
	}
}

// watchNamespaces sweeps a namespace whose labels take it into or out of scope.
func (w *watcher) watchNamespaces(ctx context.Context) (stop func()) {
	registration, err := w.namespaces.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(
		oldObj, newObj any,
	) {
		before, after := oldObj.(metav1.Object), newObj.(metav1.Object)
		if w.rules.NamespaceInScope(before.GetName(), before.GetLabels()) != w.rules.NamespaceInScope(after.GetName(),
			after.GetLabels()) {
			w.sweeps.Add(after.GetName())
		}
	}})
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Not following namespaces' labels")
		return func() {}
	}
	return func() { _ = w.namespaces.RemoveEventHandler(registration) } // It fails only on a foreign registration.
}
