package backfill

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/signet-k8s/signet/internal/stamp"
)

const allNamespaces = metav1.NamespaceAll

const (
	// maxWaitingOwners bounds a sweep's memory. Each family pass lists a namespace, so more is faster.
	maxWaitingOwners = 2000
	// maxDrains keeps a sweep from stopping work on objects much faster than they can be moved.
	maxDrains = 64
)

// sweep looks at every object in a namespace, or in all, and schedules its own repeat.
func (r *runner) sweep(ctx context.Context, namespace string) {
	began := time.Now()
	r.progress.beginSweep()
	err := r.sweepResources(ctx, namespace)
	r.progress.endSweep(began, err == nil && namespace == allNamespaces)
	if ctx.Err() != nil {
		return
	}
	r.progress.setFault("sweeping "+namespace, err)
	if err != nil {
		r.sweeps.AddRateLimited(namespace)
		return
	}
	r.sweeps.Forget(namespace)
	if namespace != allNamespaces {
		return
	}
	next := wait.Jitter(r.RelistInterval, 0.2)
	if r.hasLeavingResources() && began.Before(r.admissionEnded()) {
		next = time.Until(r.admissionEnded())
	}
	r.sweeps.AddAfter(allNamespaces, next)
}

// sweepResources goes from owners to dependents. By the time it reaches a dependent, its owner is
// among the hints and has taken it along if it moved.
func (r *runner) sweepResources(ctx context.Context, namespace string) error {
	if namespace == allNamespaces {
		r.hints.reset()
		r.refreshDrains() // No list shows a drain that has ended in a gap of the watch.
	}
	var errs []error
	for _, res := range r.rules.Resources {
		if namespace != allNamespaces && !res.Namespaced {
			continue
		}
		var workers errgroup.Group
		workers.SetLimit(concurrency)
		err := r.objects.Each(ctx, res, namespace, "", func(obj *stamp.Object) error {
			r.progress.checked.Add(1)
			needed, drains := r.screen(ctx, obj, r.hints.add)
			if needed {
				r.waitForRoom(ctx, drains)
				workers.Go(func() error {
					r.settle(ctx, obj)
					return nil
				})
			}
			return ctx.Err()
		})
		_ = workers.Wait() // They report to progress.
		if err != nil {
			errs = append(errs, fmt.Errorf("listing %s: %w", res.GroupResource(), err))
		}
		r.families.Flush(ctx)
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// waitForRoom gives up after a while, so that steady traffic cannot starve the sweep.
func (r *runner) waitForRoom(ctx context.Context, drains bool) {
	limit := maxWaitingOwners
	if drains {
		limit = maxDrains
	}
	deadline := time.Now().Add(5 * time.Second)
	for r.queue.Len()+r.families.Backlog() >= limit {
		if time.Now().After(deadline) || !pause(ctx, 5*time.Millisecond) {
			return
		}
	}
}
