package builtin

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/cascade"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/report"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/pkg/shard"
)

const workers = 8

// ring makes the controllers of one Ring's member.
type ring struct {
	member  *shard.Member
	rules   *stamp.Rules
	cached  cachedResources
	objects *objects.Client
	// conditions is uncached, and decodes only metadata and conditions.
	conditions client.Client
	memory     *memory
	lister     *cascade.Lister
	deleter    *cascade.Deleter
	events     func() events.Sender
}

func (r *ring) newActuator(res *stamp.Resource, enqueue func(client.ObjectKey)) *actuator {
	c, live := r.member.GetClient(), r.member.GetAPIReader()
	reporter := report.New(report.Config{
		Ring: r.rules.Ring.Name, Client: r.conditions, Objects: r.objects, Records: r.memory.reports, Events: r.events,
	})
	return &actuator{
		rules: r.rules, resource: res, reporter: reporter,
		relatives: relatives{
			rules: r.rules, resource: res, cached: r.cached, cache: r.member.GetCache(), client: c, objects: r.objects,
			owners: lifecycle.NewOwnerResolver(c, live), reports: r.memory.reports, unreferenced: r.memory.unreferenced,
		},
		finalizer: &finalizer{
			ring: r.rules.Ring.Name, resource: res, objects: r.objects, deletions: &r.memory.deletions,
			lister: r.lister, deleter: r.deleter, reporter: reporter, events: r.events,
			enqueue: enqueue, forget: r.memory.forget,
			watchesDependents: len(r.cached.among(res.Dependents)) == len(res.Dependents),
		},
	}
}

func (r *ring) addController(ctx context.Context, res *stamp.Resource) error {
	example := emptyObject(res.GroupVersionKind())
	opts := lifecycle.Options[*object]{
		// Only the webhook and the backfill know whether an object is in scope.
		Finalizer: v1alpha1.ObjectFinalizer(r.rules.Ring.Name), NeverAddFinalizer: true,
		WaitPeriod: time.Minute,
		// failureReporter puts the errors on the Ring, because the objects are not the server's own.
		DisableErrorReports: true,
	}
	for _, owner := range r.cached.among(res.Owners) {
		opts.Owners = append(opts.Owners, emptyObject(owner.GroupVersionKind()))
	}
	if len(res.Owners) > 0 {
		if err := r.member.GetFieldIndexer().IndexField(ctx, example, ownerIndex, ownerUIDs); err != nil {
			return err
		}
	}
	listed := &trigger{}
	reconciler, err := lifecycle.New(r.member, example, r.newActuator(res, listed.enqueue), opts)
	if err != nil {
		return err
	}
	// All Rings share one controller name, so that a deleted Ring leaves no metric series behind.
	b := reconciler.Builder().Named("builtin").WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		SkipNameValidation:      new(true),
		UsePriorityQueue:        new(true), // Edits overtake the objects of a gained partition.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond,
			15*time.Second),
	})
	b = b.WatchesRawSource(source.Func(listed.start))
	for _, dependent := range r.cached.among(res.Dependents) {
		toOwners := enqueueOwners(res, dependent, r.rules.PartitionLabel, r.memory.deletions.Get)
		b = b.Watches(emptyObject(dependent.GroupVersionKind()), toOwners)
	}
	if res.NamesOwners() {
		for _, owner := range r.cached.among(res.Owners) {
			b = b.Watches(emptyObject(owner.GroupVersionKind()), enqueueUnreferenced(owner, res, r.memory.unreferenced))
		}
	}
	reporting := failureReporter{
		next: reconciler, resource: res, cached: r.member.GetCache(), failures: &r.memory.failures, events: r.events,
	}
	return b.Complete(shard.Guard(r.member, example, reporting))
}
