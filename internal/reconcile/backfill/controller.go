// Package backfill makes every change of stamps that admission cannot: late names and owners,
// objects that missed the webhook, moves, and leaving.
//
// Each Ring has one pipeline, which newRunner puts together:
//
//	watch.go, sweep.go, bykey.go  find objects
//	goals.go, ownercache.go       drop those that need nothing, and say where the others belong
//	queue.go                      holds them until a worker is free, or until their retry
//	worker.go                     carries out what plan.go decides for an object and its family
//	busy.go, order.go             hold back a change of shard that would come at a bad time
//	writer.go                     patches
//	progress.go, report.go        put what is unfinished into the Ring's status
package backfill

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/reconcile/supervise"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

type reconciler struct {
	cluster
	rings   *ringcache.Cache
	runners *supervise.Group[spec]
}

// Setup adds the controller, which runs on the leader.
func Setup(ctx context.Context, mgr ctrl.Manager, rings *ringcache.Cache, objectClient *objects.Client, opts Options) error {
	namespaces, err := mgr.GetCache().GetInformer(ctx, namespaceMetadata())
	if err != nil {
		return err
	}
	r := &reconciler{
		cluster: cluster{Options: opts, client: mgr.GetClient(), live: mgr.GetAPIReader(), objects: objectClient, namespaces: namespaces},
		rings:   rings,
		runners: supervise.NewGroup[spec](true),
	}
	if err := mgr.Add(r.runners); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("backfill").For(&v1alpha1.Ring{}).WatchesRawSource(rings.Source()).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := r.client.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		r.runners.Stop(req.Name, func() { metrics.Forget(req.Name) })
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}

	// Until the webhook stamps by this generation, it and the backfill could undo each other's writes.
	entry := r.rings.Get(ring.Name)
	state := entry.State(ring)
	if state == ringstatus.Pending || !isCurrent(entry, ring) {
		r.runners.Stop(ring.Name, func() {})
		return ctrl.Result{}, nil
	}
	want := spec{entry: entry, suspended: state != ringstatus.Ready && state != ringstatus.Deleting}
	log := ctrl.Log.WithName("backfill").WithValues("ring", ring.Name)
	r.runners.Ensure(ring.Name, want, func(ctx context.Context) {
		newRunner(r.cluster, want).run(ctrl.LoggerInto(ctx, log))
	})
	return ctrl.Result{}, nil
}

// runner is the pipeline of one Ring, for one spec. It reaches the other stages through the watcher.
type runner struct{ watcher }

func newRunner(c cluster, s spec) *runner {
	common := &shared{cluster: c, spec: s, rules: s.entry.Stamper(), started: time.Now(), progress: &progress{}, contests: contest.NewTracker(stampBackoff)}
	w := &worker{shared: common, goals: newGoals(common), writer: newWriter(common), queue: newQueue(common), families: batch.NewQueue[string, stamp.ID, *stamp.Object]()}
	w.order = &order{shared: common, goals: w.goals, queue: w.queue, due: workqueue.NewTyped[*stamp.Resource]()}
	return &runner{watcher{w, newSweeper(w), &keyMover{worker: w}, &deletionEvents{common, workqueue.NewTyped[deletedDependent]()}}}
}

func (r *runner) run(ctx context.Context) {
	var running, watching sync.WaitGroup
	defer running.Wait()

	r.objects.ForgetMutators()
	for _, res := range r.rules.Resources {
		watching.Add(1)
		running.Go(func() { r.watch(ctx, res, sync.OnceFunc(watching.Done)) })
		if len(res.MoveAfter) > 0 { // One for each, since they can wait for one another.
			running.Go(func() { consume(ctx, r.order.due, r.order.release) })
		}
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
	running.Go(func() { (&reporter{r.shared, r.queue, r.writer}).run(ctx) })

	<-ctx.Done()
	r.queue.ids.ShutDown()
	r.sweeper.due.ShutDown()
	r.events.due.ShutDown()
	r.order.due.ShutDown()
}

// consume handles a queue's items until it is shut down, and drops those that are left then.
func consume[T comparable](ctx context.Context, items workqueue.TypedInterface[T], handle func(context.Context, T)) {
	for item, shutDown := items.Get(); !shutDown && !items.ShuttingDown(); item, shutDown = items.Get() {
		handle(ctx, item)
		items.Done(item)
	}
}
