package backfill

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/consume"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/named"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/reconcile/byowner"
	"github.com/signet-k8s/signet/internal/reconcile/quarantine"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Options configure the backfill.
type Options struct {
	// Rate is the most writes a second for each Ring. Zero is no limit.
	Rate float64
	// AdaptRate has the rate follow the API server's speed instead, except on Named rings.
	AdaptRate bool
	// RelistInterval is the time between sweeps over all of a Ring's objects, before jitter.
	RelistInterval time.Duration
	// Namespace is the server's, where the members of Builtin rings keep their Leases.
	Namespace string
	// Configurations has the fights over webhook configurations, which the backfill reports with its own.
	Configurations *contest.Tracker
	// LeaseClock tells which Named shards are down.
	LeaseClock *lease.Clock
	// Quarantined, if set, is told which objects have the quarantine label.
	Quarantined *quarantine.Index
}

// cluster is what the pipelines of all Rings share.
type cluster struct {
	opts       Options
	client     client.Client
	live       client.Reader
	objects    *objects.Client
	namespaces cache.Informer
}

// pipeline is the stages of one Ring, for one spec.
type pipeline struct {
	rules     stamp.Stamper
	suspended bool
	objects   *objects.Client

	watcher   *watcher
	sweeper   *sweeper
	queue     *queue
	worker    *worker
	families  families
	members   members
	deletions deletionEvents
	reporter  *reporter
}

// newPipeline gives each stage what it uses. A stage knows only those that are made before it.
func newPipeline(c cluster, s spec) *pipeline {
	rules := s.entry.Stamper()
	record := &progress.Record{}
	contests := contest.NewTracker(stampBackoff)
	sender := events.ForRing(c.client, rules.Ring.Name, "backfill", "leader")
	leaving := leavingOf(rules.Ring, time.Now())
	unlisted := batch.NewQueue[string, stamp.ID, *stamp.Object]()

	goals := &goals{
		rules: rules, suspended: s.suspended, cached: c.client, live: c.live, objects: c.objects,
		owners: newOwnerCache(rules), unreferenced: byowner.NewIndex[stamp.ID](),
	}
	queue := &queue{
		ids:    newRetryQueue[stamp.ID](100*time.Millisecond, 30*time.Second),
		labels: rules.Labels, progress: record, contests: contests, longestPause: c.opts.RelistInterval,
	}
	cuts := cuts{ring: rules.Ring.Name, from: &record.Cuts, queue: queue, events: sender}
	members, familiesAtOnce := c.membersOf(rules, goals, queue, record, sender)
	// A Named move also depends on whether an object is busy at that moment, so it reads each anew.
	var latest *recent
	if rules.Members.AnswersTables && !s.suspended {
		latest = newRecent()
	}
	writer := &writer{
		rules: rules, objects: c.objects, cached: c.client,
		members: members, contests: contests, recent: latest,
		pace: c.paceOf(rules.Members), started: time.Now(),
	}
	worker := &worker{
		rules: rules, suspended: s.suspended, objects: c.objects, goals: goals, cuts: cuts, members: members,
		writer: writer, queue: queue, progress: record, events: sender, unlisted: unlisted, recent: latest,
	}
	families := families{
		rules: rules.Rules, objects: c.objects, goals: goals,
		worker: worker, queue: queue, unlisted: unlisted, atOnce: familiesAtOnce,
	}
	sweeps := workqueue.NewTypedDelayingQueue[string]()
	skipped := newSkipped(c.objects, record, sweeps.Add, c.opts.RelistInterval)
	sweeper := &sweeper{
		rules: rules, interval: c.opts.RelistInterval, leaving: leaving, objects: c.objects, goals: goals, cuts: cuts,
		worker: worker, queue: queue, unlisted: unlisted, progress: record, skipped: skipped, due: sweeps,
		quarantined: c.opts.Quarantined,
	}
	deletions := deletionEvents{
		rules: rules, objects: c.objects, events: sender, due: workqueue.NewTyped[deletedDependent](),
	}
	watcher := &watcher{
		rules: rules, objects: c.objects, namespaces: c.namespaces, goals: goals, cuts: cuts, queue: queue,
		progress: record, contests: contests, deletions: deletions, reserved: members.Reserved,
		sweeps: sweeps, interval: c.opts.RelistInterval, skipped: skipped, quarantined: c.opts.Quarantined,
		recent: latest,
	}
	reporter := &reporter{
		spec: s, leaving: leaving, client: c.client, progress: record, writes: writer.writes.Load,
		stamps: contests, configurations: c.opts.Configurations, memberLeases: c.reportingLeases(rules.Members),
	}
	return &pipeline{
		rules: rules, suspended: s.suspended, objects: c.objects,
		watcher: watcher, sweeper: sweeper, queue: queue, worker: worker, families: families,
		members: members, deletions: deletions, reporter: reporter,
	}
}

// membersOf is the one place where the backfill's moves depend on the kind of members.
func (c cluster) membersOf(
	rules stamp.Stamper, goals *goals, queue *queue, record *progress.Record, sender events.Sender,
) (_ members, familiesAtOnce int) {
	if rules.Members.AnswersTables {
		return holders{rules: rules, cached: c.client, live: c.live, progress: record, queue: queue}, concurrency
	}
	moves := named.New(named.Config{
		Rules: rules, Cached: c.client, Live: c.live, Objects: c.objects,
		Get:        func(ctx context.Context, id stamp.ID) (*stamp.Object, error) { return get(ctx, c.objects, id) },
		LeaseClock: c.opts.LeaseClock, Events: sender, Goals: goals, Progress: record, Queue: queue.ids,
	})
	// A moving family is split between two live shards. Sharing a rate limit with others would keep it so for longer.
	if c.opts.Rate > 0 {
		return moves, 1
	}
	return moves, concurrency
}

// paceOf keeps to a fixed rate for Named shards. Each of their moves has a controller reconcile the object, and no
// probe shows how that controller fares.
func (c cluster) paceOf(kind membership.Kind) *pace {
	if !c.opts.AdaptRate || !kind.AnswersTables {
		return fixedPace(c.opts.Rate)
	}
	return adaptivePace(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return client.IgnoreNotFound(c.live.Get(ctx, client.ObjectKey{Name: c.opts.Namespace}, namespaceMetadata()))
	})
}

// reportingLeases returns the reporter's memberLeases. Only the server's own replicas report on their Leases.
func (c cluster) reportingLeases(kind membership.Kind) func(*v1alpha1.Ring) []client.ObjectKey {
	return func(ring *v1alpha1.Ring) (keys []client.ObjectKey) {
		if !kind.ServerReconciles {
			return nil
		}
		for _, member := range ring.Status.Members {
			keys = append(keys, client.ObjectKey{Namespace: c.opts.Namespace, Name: member.Name})
		}
		return keys
	}
}

func (p *pipeline) run(ctx context.Context) {
	var running, watching sync.WaitGroup
	defer running.Wait()

	p.objects.ForgetMutators()
	for _, res := range p.rules.Resources {
		watching.Add(1)
		running.Go(func() { p.watcher.watch(ctx, res, sync.OnceFunc(watching.Done)) })
		// One goroutine for each resource, so that a list that hangs delays no other.
		running.Go(func() { consume.All(ctx, p.sweeper.skipped.due, p.sweeper.skipped.retry) })
	}
	stopNamespaces := p.watcher.watchNamespaces(ctx)
	defer stopNamespaces()
	running.Go(func() {
		// A sweep that begins after the watches do leaves no gap.
		watching.Wait()
		if !p.suspended {
			p.members.MoveFirst(ctx, p.families)
		}
		p.sweeper.due.Add(allNamespaces)
		consume.All(ctx, p.sweeper.due, p.sweeper.sweep)
	})
	for range concurrency {
		running.Go(func() { consume.All(ctx, p.queue.ids, p.worker.reconcile) })
	}
	running.Go(func() { p.families.run(ctx) })
	running.Go(func() { p.members.Run(ctx) })
	running.Go(func() { consume.All(ctx, p.deletions.due, p.deletions.send) })
	running.Go(func() { p.reporter.run(ctx) })

	<-ctx.Done()
	p.queue.ids.ShutDown()
	p.sweeper.due.ShutDown()
	p.sweeper.skipped.due.ShutDown()
	p.deletions.due.ShutDown()
}
