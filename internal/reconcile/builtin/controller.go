package builtin

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/reconcile/byowner"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/pkg/shard"
)

const (
	workers    = 8
	ownerIndex = "ownerUID"
	// debounce delays an owner's reconcile, so that dependents that come or go together cost it one write.
	debounce = 200 * time.Millisecond
)

// object is what the controller caches of any kind: its metadata.
type object = metav1.PartialObjectMetadata

func emptyObject(kind schema.GroupVersionKind) *object {
	obj := &object{}
	obj.SetGroupVersionKind(kind)
	return obj
}

// ring is what the controllers of one Ring share.
type ring struct {
	member *shard.Member
	rules  *stamp.Rules
	ready  bool
	// resources are those that the member caches.
	resources []*stamp.Resource
	objects   *objects.Client
	discovery *discovery.DiscoveryClient
	reported  syncmap.Map[stamp.ID, reportRecord]
	failures  syncmap.Map[stamp.ID, failure]
	deletions syncmap.Map[types.UID, *deletion] // by owner
	lists     *batch.Queue[listGroup, types.UID, listRequest]
	// unreferenced has the dependents that name an owner but have no reference to it.
	unreferenced                      *byowner.Index[stamp.ID]
	conditionContests, deleteContests *contest.Tracker
}

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// leaseAnnotations pass this member's contested and failing objects to the leader, which alone writes the Ring's status.
func (r *ring) leaseAnnotations() map[string]string {
	lasting := r.failures.Select(func(f failure) bool { return f.lasted })
	return map[string]string{
		ringstatus.AnnotationContested: ringstatus.Summarize(slices.Concat(r.conditionContests.Contests(), r.deleteContests.Contests())).Encode(),
		ringstatus.AnnotationFailing:   ringstatus.Summarize(slices.Collect(maps.Values(lasting))).Encode(),
	}
}

// cached filters resources down to those that the member caches.
func (r *ring) cached(resources []*stamp.Resource) []*stamp.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(res *stamp.Resource) bool { return !slices.Contains(r.resources, res) })
}

func (r *ring) addController(ctx context.Context, res *stamp.Resource) error {
	example := emptyObject(res.GroupVersionKind())
	opts := lifecycle.Options[*object]{
		// Only the webhook and the backfill know whether an object is in scope.
		Finalizer: v1alpha1.ObjectFinalizer(r.rules.Ring.Name), NeverAddFinalizer: true,
		WaitPeriod: time.Minute,
		// reportFailures puts the errors on the Ring, because the objects are not the server's own.
		DisableErrorReports: true,
	}
	for _, owner := range r.cached(res.Owners) {
		opts.Owners = append(opts.Owners, emptyObject(owner.GroupVersionKind()))
	}
	if len(res.Owners) > 0 {
		if err := r.member.GetFieldIndexer().IndexField(ctx, example, ownerIndex, ownerUIDs); err != nil {
			return err
		}
	}
	actuator := newActuator(r, res)
	reconciler, err := lifecycle.New(r.member, example, actuator, opts)
	if err != nil {
		return err
	}
	// All Rings share one controller name, so that a deleted Ring leaves no metric series behind.
	b := reconciler.Builder().Named("builtin").WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		SkipNameValidation:      new(true),
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 15*time.Second),
	})
	b = b.WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
		actuator.queue.Store(&q)
		return nil
	}))
	for _, dependent := range r.cached(res.Dependents) {
		b = b.Watches(emptyObject(dependent.GroupVersionKind()), r.enqueueOwners(res, dependent))
	}
	if res.NamesOwners() {
		for _, owner := range r.cached(res.Owners) {
			b = b.Watches(emptyObject(owner.GroupVersionKind()), r.enqueueUnreferenced(owner, res))
		}
	}
	return b.Complete(r.member.Guard(example, actuator.reportFailures(reconciler)))
}

func ownerUIDs(obj client.Object) []string {
	var uids []string
	for _, ref := range obj.GetOwnerReferences() {
		uids = append(uids, string(ref.UID))
	}
	return uids
}

// enqueueOwners queues an owner when it gains or loses a dependent. A dependent that changes owner gets its reference
// first and its partition later, so a change of either counts.
func (r *ring) enqueueOwners(owner, dependent *stamp.Resource) handler.EventHandler {
	partitionLabel := r.rules.PartitionLabel
	enqueue := func(obj client.Object, q queue) {
		for _, ref := range obj.GetOwnerReferences() {
			if dependent.OwnerFor(ref) != owner {
				continue
			}
			if d := r.deletions.Get(ref.UID); d != nil {
				d.changed.Store(true)
			}
			q.AddAfter(ctrl.Request{NamespacedName: owner.ID(obj.GetNamespace(), ref.Name).NamespacedName}, debounce)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(e.Object, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if !equality.Semantic.DeepEqual(e.ObjectOld.GetOwnerReferences(), e.ObjectNew.GetOwnerReferences()) ||
				e.ObjectOld.GetLabels()[partitionLabel] != e.ObjectNew.GetLabels()[partitionLabel] ||
				lifecycle.IsPaused(e.ObjectOld) != lifecycle.IsPaused(e.ObjectNew) {
				enqueue(e.ObjectOld, q)
				enqueue(e.ObjectNew, q)
			}
		},
	}
}

// enqueueUnreferenced queues the dependents that name an owner, when that owner is created or deleted.
func (r *ring) enqueueUnreferenced(owner, dependent *stamp.Resource) handler.EventHandler {
	enqueue := func(obj client.Object, q queue) {
		for _, key := range r.unreferenced.Dependents(stamp.ID{Resource: owner, NamespacedName: client.ObjectKeyFromObject(obj)}) {
			if key.Resource == dependent {
				q.AddAfter(ctrl.Request{NamespacedName: key.NamespacedName}, debounce)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(e.Object, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(e.Object, q) },
	}
}
