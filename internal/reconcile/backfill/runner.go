package backfill

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/contest"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/reconcile/byowner"
	"github.com/signet-k8s/signet/internal/stamp"
)

// concurrency is the number of workers of each kind. The pace, not this, protects the API server.
const concurrency = 8

// key names an object.
type key struct {
	resource *stamp.Resource
	types.NamespacedName
}

func keyOf(obj *stamp.Object) key { return key{obj.Resource, obj.Key()} }

func ownerKey(claim stamp.Claim) key { return key{claim.Resource, claim.NamespacedName} }

func (k key) String() string { return k.resource.Describe(k.NamespacedName) }

// runner backfills one Ring by one set of rules.
type runner struct {
	cluster
	assignment
	rules   *stamp.Rules
	started time.Time
	pace    *rate.Limiter
	writes  atomic.Int64

	queue     workqueue.TypedRateLimitingInterface[key]
	families  *batch.Queue[string, key, *stamp.Object] // by namespace
	collected workqueue.TypedInterface[collected]
	sweeps    workqueue.TypedRateLimitingInterface[string] // by namespace; empty for all
	hints     *hints
	// unreferenced has the dependents that name an owner but have no reference to it.
	unreferenced *byowner.Index[key]
	contests     *contest.Tracker
	progress     *progress
	// inLine has the keys of the roots that wait for their turn in moveByKey.
	inLine sync.Map
}

func newRunner(c cluster, job assignment) *runner {
	pace := rate.NewLimiter(rate.Inf, 0)
	if c.Rate > 0 {
		pace = rate.NewLimiter(rate.Limit(c.Rate), max(1, int(c.Rate/10)))
	}
	return &runner{
		cluster: c, assignment: job, rules: job.entry.Rules, started: time.Now(), pace: pace,
		queue:        workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[key](100*time.Millisecond, 30*time.Second)),
		sweeps:       workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](250*time.Millisecond, 10*time.Second)),
		families:     batch.NewQueue[string, key, *stamp.Object](),
		collected:    workqueue.NewTyped[collected](),
		hints:        newHints(job.entry.Rules),
		unreferenced: byowner.NewIndex[key](),
		contests:     contest.NewTracker(stampBackoff),
		progress:     newProgress(),
	}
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
		r.moveByKey(ctx)
		r.sweeps.Add(allNamespaces)
		work(r.sweeps, func(namespace string) { r.sweep(ctx, namespace) })
	})
	for range concurrency {
		running.Go(func() { work(r.queue, func(k key) { r.refresh(ctx, k) }) })
	}
	running.Go(func() {
		r.families.Run(ctx, r.familiesAtOnce(), func(namespace string, owners map[key]*stamp.Object) batch.Cost {
			return r.moveFamilies(ctx, namespace, owners)
		})
	})
	running.Go(func() { work(r.collected, func(c collected) { r.reportCollected(ctx, c) }) })
	running.Go(func() { r.report(ctx) })

	<-ctx.Done()
	r.queue.ShutDown()
	r.sweeps.ShutDown()
	r.collected.ShutDown()
}

// familiesAtOnce is one where families that share the pace would each be split between two Named
// shards for longer.
func (r *runner) familiesAtOnce() int {
	if r.rules.Ring.Spec.Members.Type == v1alpha1.MembersNamed && r.Rate > 0 {
		return 1
	}
	return concurrency
}

func work[T comparable](queue workqueue.TypedInterface[T], do func(T)) {
	for {
		item, shutDown := queue.Get()
		if shutDown || queue.ShuttingDown() {
			return
		}
		do(item)
		queue.Done(item)
	}
}

// pause waits, and reports whether the runner should go on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
