// Package builtin is the controller of Builtin rings. It keeps each object's Reconciled condition,
// and deletes dependents before their owner. Every server replica runs it as a member of the Ring.
//
// Each file uses only those below it:
//
//	supervisor.go              keeps a member for each Ring
//	unlistable.go              leaves out of it the resources that cannot be listed
//	controller.go              gives it a controller for each resource
//	actuator.go, failures.go   reconcile an object, and record what fails
//	relatives.go, finalize.go  look at its owners and dependents; hold it while it is deleted
//	memory.go, triggers.go     remember objects, and queue them
//	messages.go, object.go     do no I/O
//
// Package report writes the conditions, and package cascade deletes the dependents.
package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/kube/access"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/cascade"
	"github.com/signet-k8s/signet/internal/reconcile/supervise"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/shard"
)

// Options configure the server's membership of Builtin rings.
type Options struct {
	Namespace     string
	LeaseDuration time.Duration
}

// supervisor keeps one member for each Builtin ring.
type supervisor struct {
	mgr       ctrl.Manager
	rings     *ringcache.Cache
	discovery *discovery.DiscoveryClient
	opts      Options
	members   *supervise.Group[memberSpec]
}

// memberSpec is what a member is started with.
type memberSpec struct {
	entry *ringcache.Entry
	ready bool
}

// Setup adds the controller, which runs on every replica.
func Setup(mgr ctrl.Manager, rings *ringcache.Cache, discoveryClient *discovery.DiscoveryClient, opts Options) error {
	s := &supervisor{
		mgr: mgr, rings: rings, discovery: discoveryClient, opts: opts, members: supervise.NewGroup[memberSpec](false),
	}
	if err := mgr.Add(s.members); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("builtin-rings").For(&v1alpha1.Ring{}).WatchesRawSource(rings.Source()).
		WithOptions(controller.Options{NeedLeaderElection: new(false)}).Complete(s)
}

func (s *supervisor) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := s.mgr.GetClient().Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		s.members.Stop(req.Name, func() { metrics.Forget(req.Name) })
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	if !membership.Of(ring).ServerReconciles || ring.DeletionTimestamp != nil {
		s.members.Stop(ring.Name, func() {})
		return ctrl.Result{}, nil
	}
	entry := s.rings.Get(ring.Name)
	state := entry.State(ring)
	switch {
	case state == ringstatus.Pending:
		return ctrl.Result{}, nil // The member keeps running on the old spec.
	case state == ringstatus.Diverged:
		// A member with only some of the resources would take partitions and leave the others' objects unserved.
		return ctrl.Result{}, nil
	case state == ringstatus.CannotTell && s.members.Runs(ring.Name):
		return ctrl.Result{}, nil // A new member would need the very requests that are failing.
	}
	// A Ring that is not ready has a member too, or its finalizers would never be removed.
	job := memberSpec{entry: entry, ready: state == ringstatus.Ready}
	log := ctrl.Log.WithName("builtin").WithValues("ring", ring.Name)
	s.members.Ensure(ring.Name, job, func(ctx context.Context) {
		leftOut := &unlistable{}
		wait.JitterUntilWithContext(logr.NewContext(ctx, log), func(ctx context.Context) {
			err := s.runMember(ctx, job, leftOut)
			for errors.Is(err, errResourcesChanged) && ctx.Err() == nil {
				log.Info("Starting another member", "without", ringstatus.Summarize(leftOut.absences()).String())
				err = s.runMember(ctx, job, leftOut)
			}
			if err != nil && ctx.Err() == nil {
				log.Error(err, "The member stopped; starting another")
			}
		}, 2*time.Second, 0.5, true)
	})
	return ctrl.Result{}, nil
}

func (s *supervisor) runMember(ctx context.Context, job memberSpec, leftOut *unlistable) error {
	rules := job.entry.Rules
	resources := s.usableResources(ctx, job)
	if len(resources) == 0 {
		return nil
	}
	if slices.ContainsFunc(resources, func(res *stamp.Resource) bool { return !leftOut.has(res) }) {
		resources = slices.DeleteFunc(resources, leftOut.has)
	}
	var listing sync.WaitGroup
	defer listing.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	restart := func() { stop(errResourcesChanged) }
	lists := &listObserver{
		cached: resources, unlistable: leftOut, restart: restart, failing: map[*stamp.Resource]streak.Streak{},
	}

	known := newMemory(leftOut)
	host := serverManager{Manager: s.mgr, namespace: s.opts.Namespace, leaseAnnotations: known.leaseAnnotations}
	member, err := shard.New(host, shard.Options{
		Ring: rules.Ring.Name, LeaseDuration: s.opts.LeaseDuration,
		Cache: cache.Options{
			DefaultTransform: trim, ReaderFailOnMissingInformer: true,
			HTTPClient: request.WrapClient(s.mgr.GetHTTPClient(), lists.observe),
		},
	})
	if err != nil {
		return err
	}
	// The member's HTTP client refuses writes once the Lease has run out.
	objectClient, err := objects.NewClient(s.mgr.GetConfig(), member.GetHTTPClient())
	if err != nil {
		return err
	}
	lister := cascade.NewLister(rules, objectClient)
	listing.Go(func() { lister.Run(ctx) })
	for _, absent := range leftOut.absences() {
		listing.Go(func() {
			if leftOut.awaitReturn(ctx, absent, objectClient, rules.PartitionLabel) {
				restart()
			}
		})
	}
	conditions, err := client.New(s.mgr.GetConfig(), client.Options{
		Scheme: s.mgr.GetScheme(), Mapper: s.mgr.GetRESTMapper(),
		HTTPClient: request.WrapClient(member.GetHTTPClient(), objects.OnlyConditions),
	})
	if err != nil {
		return err
	}

	sender := func() events.Sender {
		return events.ForRing(member.GetClient(), rules.Ring.Name, "builtin", member.LeaseName())
	}
	controllers := &ring{
		member: member, rules: rules, cached: resources, objects: objectClient, memory: known, lister: lister, events: sender,
		conditions: conditions,
		deleter: &cascade.Deleter{
			Rules: rules, Ready: job.ready, Client: member.GetClient(), Live: member.GetAPIReader(),
			Objects: objectClient, Discovery: s.discovery, Events: sender, Contests: known.deleteContests,
		},
	}
	for _, res := range resources {
		if err := controllers.addController(ctx, res); err != nil {
			return fmt.Errorf("setting up the controller of %s: %w", res.GroupResource(), err)
		}
	}
	prune := func(ctx context.Context) error {
		known.keepPruned(ctx, rules.Ring.Name, member.GetCache())
		return nil
	}
	if err := member.Add(manager.RunnableFunc(prune)); err != nil {
		return err
	}
	err = member.Start(ctx)
	return cmp.Or(err, context.Cause(ctx))
}

// usableResources leaves out what the server cannot watch, which would keep the member from joining.
func (s *supervisor) usableResources(ctx context.Context, job memberSpec) []*stamp.Resource {
	denied := func(verb string, res *stamp.Resource) bool {
		ok, err := access.Allowed(ctx, s.mgr.GetClient(), authorizationv1.ResourceAttributes{
			Verb: verb, Group: res.Group, Resource: res.Resource,
		})
		return !ok && err == nil // A review that fails must not stop the deletions.
	}
	return slices.DeleteFunc(slices.Clone(job.entry.Rules.Resources), func(res *stamp.Resource) bool {
		return res.Leaving || (!job.ready && (denied("list", res) || denied("watch", res)))
	})
}

// trim keeps the cache small, and keeps out the annotation in which kubectl copies a Secret's data.
func trim(item any) (any, error) {
	if obj, ok := item.(*metav1.PartialObjectMetadata); ok {
		obj.ManagedFields, obj.Annotations = nil, nil
	}
	return item, nil
}
