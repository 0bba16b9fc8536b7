package backfill

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// maxWaitingOwners bounds a sweep's memory. Waiting owners share a list of their namespace, so more is faster.
	maxWaitingOwners = 2000
	// maxDrains keeps a sweep from stopping work on objects much faster than they can be moved.
	maxDrains = 64
)

// sweeper lists the Ring's objects, to find those that no event has brought.
type sweeper struct {
	*worker
	// due has the namespaces to sweep, or allNamespaces.
	due workqueue.TypedRateLimitingInterface[string]
}

func newSweeper(w *worker) *sweeper {
	return &sweeper{w, workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](250*time.Millisecond, 10*time.Second))}
}

// sweep looks at every object in a namespace, or in all, and schedules its own repeat.
func (s *sweeper) sweep(ctx context.Context, namespace string) {
	began := time.Now()
	s.progress.beginSweep()
	err := s.sweepResources(ctx, namespace)
	s.recheckCuts(namespace) // A cycle may have been broken in a gap of the watch, or while the links were incomplete.
	s.progress.endSweep(began, err == nil && namespace == allNamespaces)
	if ctx.Err() != nil {
		return
	}
	s.progress.setFault("sweeping "+namespace, err)
	if err != nil {
		s.due.AddRateLimited(namespace)
		return
	}
	s.due.Forget(namespace)
	if namespace != allNamespaces {
		return
	}
	next := wait.Jitter(s.RelistInterval, 0.2)
	if s.hasLeavingResources() && began.Before(s.admissionEnded()) {
		next = time.Until(s.admissionEnded())
	}
	s.due.AddAfter(allNamespaces, next)
}

// sweepResources goes from owners to dependents. By the time it reaches a dependent, its owner is
// in the owner cache, and has moved it if it had to.
func (s *sweeper) sweepResources(ctx context.Context, namespace string) error {
	if namespace == allNamespaces {
		s.goals.owners.reset()
		s.queue.addDraining() // No list shows a drain that has ended in a gap of the watch.
		s.notePlaces(ctx)
	}
	var errs []error
	for _, res := range s.rules.Resources {
		if namespace != allNamespaces && !res.Namespaced {
			continue
		}
		var workers errgroup.Group
		workers.SetLimit(concurrency)
		err := s.objects.Each(ctx, res, namespace, "", func(obj *stamp.Object) error {
			s.progress.checked.Add(1)
			s.goals.owners.link(obj, false)
			needed, drains := s.goals.mayNeedWrite(ctx, obj, s.goals.owners.add)
			if needed {
				s.waitForRoom(ctx, drains)
				workers.Go(func() error {
					s.advance(ctx, obj, s.goals.readOwners(ctx), nil)
					return nil
				})
			}
			return ctx.Err()
		})
		_ = workers.Wait() // The queue has their errors.
		if err != nil {
			errs = append(errs, fmt.Errorf("listing %s: %w", res.GroupResource(), err))
		} else if namespace == allNamespaces {
			s.goals.owners.listed(res)
		}
		s.families.Flush(ctx)
	}
	return errors.Join(append(errs, ctx.Err())...)
}

// waitForRoom gives up after a while, so that steady traffic cannot starve the sweep.
func (s *sweeper) waitForRoom(ctx context.Context, drains bool) {
	limit := maxWaitingOwners
	if drains {
		limit = maxDrains
	}
	deadline := time.Now().Add(5 * time.Second)
	for s.queue.ids.Len()+s.families.Backlog() >= limit {
		if time.Now().After(deadline) || !sleep.For(ctx, 5*time.Millisecond) {
			return
		}
	}
}
