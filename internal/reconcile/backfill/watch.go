package backfill

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// watch follows a resource's changes from now on, and asks for a sweep after each gap. It calls
// tried once the first attempt has begun or failed.
func (r *runner) watch(ctx context.Context, res *stamp.Resource, tried func()) {
	for attempt, delay := 0, time.Second; ; attempt, delay = attempt+1, min(2*delay, 10*time.Second) {
		err := r.watchOnce(ctx, res, func() {
			if attempt > 0 {
				r.sweeps.Add(allNamespaces)
			}
			delay = time.Second
			tried()
		})
		tried()
		if ctx.Err() == nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			r.noteWatch(res, err)
		}
		if !pause(ctx, delay) {
			return
		}
	}
}

func (r *runner) noteWatch(res *stamp.Resource, err error) {
	activity := "watching " + res.GroupResource().String()
	if err != nil {
		err = fmt.Errorf("%s: %w", activity, err)
	}
	r.progress.setFault(activity, err)
}

func (r *runner) watchOnce(ctx context.Context, res *stamp.Resource, begun func()) error {
	page, err := r.objects.List(ctx, res, allNamespaces, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	now, err := meta.NewAccessor().ResourceVersion(page)
	if err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			events, err := r.objects.Watch(ctx, res, opts)
			r.noteWatch(res, err) // The watcher retries most errors for ever, without a word.
			return events, err
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	begun()

	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		obj, err := objects.Convert(res, event.Object)
		if err != nil {
			return err
		}
		r.observe(ctx, event.Type, obj)
	}
	return errors.New("the watch ended")
}

func (r *runner) observe(ctx context.Context, change watch.EventType, obj *stamp.Object) {
	k := keyOf(obj)
	if change != watch.Modified {
		for _, dependent := range r.unreferenced.Dependents(k) {
			r.enqueue(dependent)
		}
	}
	if change == watch.Deleted {
		r.hints.forget(obj)
		r.unreferenced.Forget(k)
		r.progress.done(k)
		r.contests.Forget(k.String())
		r.noteDeletion(obj)
		return
	}
	needed, _ := r.screen(ctx, obj, r.hints.set)
	if _, inLine := r.inLine.Load(k); needed && !inLine {
		// Nothing could have named it before it existed, so it has no dependents to take along.
		if _, placed := r.rules.PlaceOf(obj.Labels); change == watch.Added && obj.GenerateName != "" && !placed {
			r.progress.markNewborn(k)
		}
		r.enqueue(k)
	}
}

// watchNamespaces sweeps a namespace whose labels take it into or out of scope.
func (r *runner) watchNamespaces(ctx context.Context) (stop func()) {
	registration, err := r.namespaces.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(oldObj, newObj any) {
		before, after := oldObj.(metav1.Object), newObj.(metav1.Object)
		if r.rules.NamespaceInScope(before.GetName(), before.GetLabels()) != r.rules.NamespaceInScope(after.GetName(), after.GetLabels()) {
			r.sweeps.Add(after.GetName())
		}
	}})
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Not following namespaces' labels")
		return func() {}
	}
	return func() { _ = r.namespaces.RemoveEventHandler(registration) } // It fails only on a foreign registration.
}
