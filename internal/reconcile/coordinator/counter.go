package coordinator

import (
	"context"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/supervise"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/stamp"
)

// restFactor keeps the lists of a large Ring from taking up the API server, however short the interval.
const restFactor = 20

// counter counts the objects in each partition of a Ring whose members report nothing, once in each interval.
// A count can take longer than a pass may, so it runs on its own.
type counter struct {
	rings   func(name string) *ringcache.Entry
	objects *objects.Client
	jobs    *supervise.Group[countJob]
	latest  syncmap.Map[string, count] // by Ring
	// queue is the controller's. Start sets it before the first pass.
	queue workqueue.TypedInterface[ctrl.Request]
}

type countJob struct {
	ring     types.UID
	interval time.Duration
}

// count has a report or an error, or neither before the first.
type count struct {
	report *load.Report
	at     time.Time
	err    error
}

func newCounter(rings func(string) *ringcache.Entry, objectClient *objects.Client) *counter {
	return &counter{rings: rings, objects: objectClient, jobs: supervise.NewGroup[countJob](true)}
}

// Start makes the counter a source of the controller's.
func (c *counter) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	c.queue = queue
	return nil
}

// String names the source in the controller's log.
func (c *counter) String() string { return "counts of objects" }

// follow starts or stops counting for a Ring, and returns the latest count.
func (c *counter) follow(ring *v1alpha1.Ring, wanted bool) count {
	if !wanted || ring.DeletionTimestamp != nil {
		c.stop(ring.Name)
		return count{}
	}
	_, interval := placement.BalanceOf(ring)
	name := ring.Name
	c.jobs.Ensure(name, countJob{ring.UID, interval}, func(ctx context.Context) {
		for wait := time.Duration(0); sleep.For(ctx, wait); {
			entry, began := c.rings(name), time.Now()
			wait = time.Second
			if entry == nil || len(entry.Problems) > 0 {
				continue
			}
			if report, err := c.count(ctx, entry.Rules); ctx.Err() == nil {
				c.latest.Set(name, count{report, time.Now(), err})
				c.queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
			}
			wait = max(interval, restFactor*time.Since(began))
		}
	})
	return c.latest.Get(name)
}

func (c *counter) stop(ring string) {
	if c.jobs.Runs(ring) {
		c.jobs.Stop(ring, func() { c.latest.Delete(ring) })
	}
}

func (c *counter) count(ctx context.Context, rules *stamp.Rules) (*load.Report, error) {
	report, roots := &load.Report{Partitions: map[int]load.Amount{}, Samples: map[int][]string{}}, map[int]int{}
	for p := range rules.Keys.Valid.All() {
		report.Partitions[p] = load.Amount{}
	}
	for _, res := range rules.Resources {
		err := c.objects.EachMetadata(ctx, res, "", rules.PartitionLabel, func(obj *stamp.Object) error {
			place, ok := rules.PlaceOf(obj.Labels)
			if !ok {
				return nil
			}
			p := place.Partition
			report.Partitions[p] = report.Partitions[p].Add(load.Amount{Objects: 1})
			if !res.CanBeRoot {
				return nil
			}
			// Each root of the partition has the same chance to be among its samples.
			sample := load.Sample(res.GroupKind(), obj.ID().NamespacedName)
			roots[p]++
			if roots[p] <= load.Samples {
				report.Samples[p] = append(report.Samples[p], sample)
			} else if i := rand.N(roots[p]); i < load.Samples {
				report.Samples[p][i] = sample
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return report, nil
}
