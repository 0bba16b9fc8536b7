package backfill

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/reconcile/quarantine"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// concurrency is the number of workers of each kind. The rate limit, not this, protects the API server.
	concurrency = 8
	// maxDrains keeps a sweep from stopping work on objects much faster than they can be moved.
	maxDrains = 64
	// maxOutOfTurn is how many unstamped dependents in cycles of resources a sweep takes up ahead of their roots. Up to
	// there, their reads cost less than listing everything again.
	maxOutOfTurn = 100
)

// sweeper lists the Ring's objects, to find those that no event has brought.
type sweeper struct {
	rules       stamp.Stamper
	interval    time.Duration
	leaving     leaving
	objects     *objects.Client
	goals       *goals
	cuts        cuts
	worker      *worker
	queue       *queue
	unlisted    *unlisted
	skipped     *skipped
	progress    *progress.Record
	quarantined *quarantine.Index
	// due has the namespaces to sweep, or allNamespaces.
	due workqueue.TypedDelayingInterface[string]
}

// sweep looks at every object in a namespace, or in all, and schedules its own repeat.
func (s *sweeper) sweep(ctx context.Context, namespace string) {
	began := time.Now()
	dropUnseen := s.quarantined.Sweep(s.rules.Ring.Name)
	// In a cycle of resources, a list has dependents among their owners. Each unstamped one would read its owner again
	// and again until that had stamped it. So if there are many, the first round takes only the roots, with their
	// families, and the second finds what they left.
	outOfTurn := 0
	complete := s.sweepResources(ctx, namespace, func(obj *stamp.Object) bool {
		if _, isPlaced := s.rules.PlaceOf(obj.Labels); isPlaced || len(s.rules.CycleClaims(obj)) == 0 {
			return true
		}
		outOfTurn++
		return outOfTurn <= maxOutOfTurn
	})
	if outOfTurn > maxOutOfTurn {
		complete = s.sweepResources(ctx, namespace, func(*stamp.Object) bool { return true })
	}
	if complete && namespace == allNamespaces {
		dropUnseen()
	}
	s.cuts.recheck(namespace) // A cycle may have been broken in a gap of the watch, or while the links were incomplete.
	s.progress.EndSweep(began, complete && namespace == allNamespaces)
	if ctx.Err() != nil || namespace != allNamespaces {
		return
	}
	next := wait.Jitter(s.interval, 0.2)
	if s.leaving.any && began.Before(s.leaving.admissionEnded) {
		next = time.Until(s.leaving.admissionEnded)
	}
	s.due.AddAfter(allNamespaces, next)
}

// sweepResources goes from owners to dependents. Outside a cycle of resources, a dependent's owner is by then
// in the owner cache, and has moved it if it had to. Of the objects that may need a write, it advances those that
// isDue accepts. It reports whether it has seen every object.
func (s *sweeper) sweepResources(
	ctx context.Context, namespace string, isDue func(*stamp.Object) bool,
) (complete bool) {
	s.progress.BeginSweep()
	if namespace == allNamespaces {
		s.goals.owners.reset()
		s.queue.addDraining() // No list shows a drain that has ended in a gap of the watch.
		s.notePlaces(ctx)
	}
	complete = true
	for _, res := range s.rules.Resources {
		if namespace != allNamespaces && !res.Namespaced {
			continue
		}
		if s.skipped.has(res) {
			complete = false
			continue
		}
		err := s.sweepResource(ctx, res, namespace, isDue)
		switch {
		case ctx.Err() != nil:
			return false
		case err != nil:
			complete = false
			s.skipped.add(res, err)
		case namespace == allNamespaces:
			s.goals.owners.listed(res)
			s.skipped.swept(res)
		}
		s.unlisted.Flush(ctx)
	}
	return complete && ctx.Err() == nil
}

func (s *sweeper) sweepResource(
	ctx context.Context, res *stamp.Resource, namespace string, isDue func(*stamp.Object) bool,
) error {
	var workers errgroup.Group
	workers.SetLimit(concurrency)
	err := s.objects.Each(ctx, res, namespace, "", func(obj *stamp.Object) error {
		s.progress.Checked()
		if s.rules.IsQuarantined(obj.Labels) {
			s.quarantined.Observe(s.rules.Rules, obj, true)
		}
		s.goals.owners.link(obj, false)
		needed, drains := s.goals.mayNeedWrite(ctx, obj, s.goals.owners.add)
		if needed && isDue(obj) {
			s.waitForRoom(ctx, drains)
			workers.Go(func() error {
				s.worker.advance(ctx, obj, s.goals.ReadOwners(ctx), nil)
				return nil
			})
		}
		return ctx.Err()
	})
	_ = workers.Wait() // The queue has their errors.
	return err
}

// notePlaces caches where the objects in cycles of resources are now. No order of lists has all of those owners before
// their dependents, and each dependent that came first would cost a read of its owners.
func (s *sweeper) notePlaces(ctx context.Context) {
	for _, res := range s.rules.Resources {
		if len(res.Cycle) == 0 || s.skipped.has(res) {
			continue
		}
		// The sweep lists them again, and reports a list that fails.
		_ = s.objects.EachMetadata(ctx, res, allNamespaces, s.rules.PartitionLabel, func(obj *stamp.Object) error {
			s.goals.owners.add(obj, s.rules.AsPlaced(obj))
			return nil
		})
	}
}

// waitForRoom gives up after a while, so that steady traffic cannot starve the sweep.
func (s *sweeper) waitForRoom(ctx context.Context, drains bool) {
	limit := maxWaitingOwners
	if drains {
		limit = maxDrains
	}
	deadline := time.Now().Add(5 * time.Second)
	for s.queue.ids.Len()+s.unlisted.Backlog() >= limit {
		if time.Now().After(deadline) || !sleep.For(ctx, 5*time.Millisecond) {
			return
		}
	}
}
