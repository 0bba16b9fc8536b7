package backfill

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/internal/contest"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

// runner is the pipeline of one Ring, for one spec. Its first stage leads to all the others.
type runner struct{ watcher }

func newRunner(c cluster, s spec) *runner {
	j := &job{cluster: c, spec: s, rules: s.entry.Stamper(), started: time.Now(), progress: &progress{}, contests: contest.NewTracker(stampBackoff)}
	w := &worker{job: j, goals: newGoals(j), writer: newWriter(j), queue: newQueue(j), families: batch.NewQueue[string, stamp.ID, *stamp.Object]()}
	return &runner{watcher{w, newSweeper(w), &keyMover{worker: w}, &deletionEvents{j, workqueue.NewTyped[deletedDependent]()}}}
}

func (r *runner) run(ctx context.Context) {
	var running, watching sync.WaitGroup
	defer running.Wait()

	for _, res := range r.rules.Resources {
		watching.Add(1)
		running.Go(func() { r.watch(ctx, res, sync.OnceFunc(watching.Done)) })
	}
	defer r.watchNamespaces(ctx)()
	running.Go(func() {
		// A sweep that begins after the watches do leaves no gap.
		watching.Wait()
		r.keyMover.run(ctx)
		r.sweeper.due.Add(allNamespaces)
		consume(ctx, r.sweeper.due, r.sweeper.sweep)
	})
	for range concurrency {
		running.Go(func() { consume(ctx, r.queue.ids, r.reconcile) })
	}
	running.Go(func() {
		r.families.Run(ctx, r.familiesAtOnce(), func(namespace string, owners map[stamp.ID]*stamp.Object) batch.Cost {
			return r.moveFamilies(ctx, namespace, slices.Collect(maps.Values(owners)))
		})
	})
	running.Go(func() { consume(ctx, r.events.due, r.events.send) })
	running.Go(func() { (&reporter{r.job, r.queue, r.writer}).run(ctx) })

	<-ctx.Done()
	r.queue.ids.ShutDown()
	r.sweeper.due.ShutDown()
	r.events.due.ShutDown()
}

// consume handles a queue's items until it is shut down, and drops those that are left then.
func consume[T comparable](ctx context.Context, items workqueue.TypedInterface[T], handle func(context.Context, T)) {
	for item, shutDown := items.Get(); !shutDown && !items.ShuttingDown(); item, shutDown = items.Get() {
		handle(ctx, item)
		items.Done(item)
	}
}
