package backfill

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
)

// longestPause limits the back-off of a resource that cannot be watched.
const longestPause = 10 * time.Second

// watcher queues the objects whose events show that they may need a write.
type watcher struct {
	rules      stamp.Stamper
	objects    *objects.Client
	namespaces cache.Informer
	goals      *goals
	cuts       cuts
	queue      *queue
	progress   *progress.Record
	contests   *contest.Tracker
	deletions  deletionEvents
	// sweep asks for a sweep of a namespace, or of allNamespaces.
	sweep func(namespace string)
	// reserved reports whether an object is about to be moved anyway, in an order that an event must not upset.
	reserved func(stamp.ID) bool
}

// watch follows a resource's changes from now on, and asks for a sweep after each gap. It calls
// tried once the first attempt has begun or failed.
func (w *watcher) watch(ctx context.Context, res *stamp.Resource, tried func()) {
	page := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return w.objects.Head(ctx, res, opts)
	}
	isFirst := true
	request.NewWatcher(request.Feed{
		Subject: res.GroupResource().String(), Lifetime: request.BriefWatch, LongestPause: longestPause, Probe: page,
		List: func(ctx context.Context) (string, error) {
			defer tried()
			afterGap := !isFirst
			isFirst = false
			head, err := page(ctx, metav1.ListOptions{Limit: 1})
			if err != nil {
				return "", err
			}
			if afterGap {
				w.sweep(allNamespaces)
			}
			return meta.NewAccessor().ResourceVersion(head)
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
		Report: func(err error, _ int) { w.recordFault(res, err) },
	}).Run(ctx)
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
	if change != watch.Modified {
		// This comes after the owner cache has changed, or a dependent that read it in between would be missed.
		defer w.queueDependents(id)
	}
	if change == watch.Deleted {
		if broken := w.goals.owners.unlink(obj); broken {
			w.cuts.recheck(id.Namespace)
		}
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
	if needed, _ := w.goals.mayNeedWrite(ctx, obj, w.goals.owners.set); needed && !w.reserved(id) {
		// Nothing could have named it before it existed, so it has no dependents to take along.
		if _, placed := w.rules.PlaceOf(obj.Labels); change == watch.Added && obj.GenerateName != "" && !placed {
			w.progress.Update(id, func(entry *progress.Waiter) { entry.JustNamed = true })
		}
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
			w.sweep(after.GetName())
		}
	}})
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Not following namespaces' labels")
		return func() {}
	}
	return func() { _ = w.namespaces.RemoveEventHandler(registration) } // It fails only on a foreign registration.
}
