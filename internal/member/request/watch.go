package request

import (
	"context"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// WatchLifetime is the lifetime for a watch of objects other than the Ring. client-go's informers use the same.
	WatchLifetime = 5 * time.Minute
	// shortestWatch is how long a watch must last to count as working. An API server accepts some
	// watches only to send an error, and client-go reports some failures to connect as an empty watch.
	shortestWatch = time.Second
)

// Watcher keeps a watch going, and records its failures. The zero value is ready for use.
type Watcher struct {
	Recorder
	// Interrupts, if set, takes functions to run between two events. Each ends the current watch or back-off.
	Interrupts chan func(context.Context)
}

// Run calls attempt, which lists or calls [Watcher.Watch], again and again until ctx ends. An error
// is recorded under the action that comes with it. An error with an empty action is retried, but
// clears the failure. Otherwise only a watch that lasts, or an error that Record excuses, clears it.
func (w *Watcher) Run(ctx context.Context, log func(error), attempt func(context.Context) (action string, err error)) {
	for ctx.Err() == nil {
		Retry(ctx, w.Interrupts, log, func() error {
			action, err := attempt(ctx)
			if action == "" {
				w.Clear()
			} else if err != nil && ctx.Err() == nil {
				w.Record(action, time.Now(), err)
			}
			return err
		})
	}
}

// Watch passes the events after a resourceVersion to handle, and ends in time even if the API server
// hangs. It lasts between one and two lifetimes, so that members do not all reconnect together.
func (w *Watcher) Watch(ctx context.Context, open toolscache.WatchFuncWithContext, version string, lifetime time.Duration, handle func(watch.EventType, client.Object)) error {
	lifetime += rand.N(lifetime)
	began := time.Now()
	watchCtx, cancel := context.WithTimeout(ctx, lifetime+Timeout)
	defer cancel()
	openTimeout := time.AfterFunc(Timeout, cancel)
	events, err := open(watchCtx, metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: new(int64(lifetime / time.Second))})
	if openTimeout.Stop(); err != nil {
		return err
	}
	defer func() {
		events.Stop()
		cancel()
		// A metadata-only watch passes through watch.Filter, whose goroutine leaks unless its last event is received.
		for range events.ResultChan() {
		}
	}()
	for established := time.After(shortestWatch); ; {
		select {
		case <-ctx.Done():
			return nil
		case interrupt := <-w.Interrupts:
			interrupt(ctx)
			return nil
		case <-established:
			w.Clear()
		case event, ok := <-events.ResultChan():
			obj, isObject := event.Object.(client.Object)
			switch {
			case !ok && time.Since(began) < shortestWatch:
				return errWatchEnded
			case !ok:
				return nil
			case event.Type == watch.Error || !isObject:
				return apierrors.FromObject(event.Object)
			}
			handle(event.Type, obj)
		}
	}
}
