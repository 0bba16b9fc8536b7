package builtin

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/pkg/shard"
)

const (
	workers    = 8
	ownerIndex = "ownerUID"
	// gatherPeriod lets dependents that come or go together cost their owner one write.
	gatherPeriod = 200 * time.Millisecond
)

// object is all that the controller caches of any kind.
type object = metav1.PartialObjectMetadata

func blank(kind schema.GroupVersionKind) *object {
	obj := &object{}
	obj.SetGroupVersionKind(kind)
	return obj
}

// ring is what the controllers of one Ring share.
type ring struct {
	member *shard.Member
	rules  *stamp.Rules
	// resources are those that the member caches.
	resources []*stamp.Resource
	objects   *objects.Client
	notes     *notebook
}

// cached returns those of some resources that the member caches.
func (r *ring) cached(resources []*stamp.Resource) []*stamp.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(res *stamp.Resource) bool { return !slices.Contains(r.resources, res) })
}

func (r *ring) addController(ctx context.Context, res *stamp.Resource) error {
	example := blank(res.GroupVersionKind())
	opts := lifecycle.Options[*object]{
		// Only the webhook and the backfill know whether an object is in scope.
		Finalizer: v1alpha1.ObjectFinalizer(r.rules.Ring.Name), NeverAddFinalizer: true,
		WaitPeriod: time.Minute,
	}
	for _, owner := range r.cached(res.Owners) {
		opts.Owners = append(opts.Owners, blank(owner.GroupVersionKind()))
	}
	if len(res.Owners) > 0 {
		if err := r.member.GetFieldIndexer().IndexField(ctx, example, ownerIndex, ownerUIDs); err != nil {
			return err
		}
	}
	reconciler, err := lifecycle.New(r.member, example, newActuator(r, res), opts)
	if err != nil {
		return err
	}
	// One name for all, so that Rings which come and go leave no metric series behind.
	b := reconciler.Builder().Named("builtin").WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		SkipNameValidation:      new(true),
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 15*time.Second),
	})
	for _, dependent := range r.cached(res.Dependents) {
		b = b.Watches(blank(dependent.GroupVersionKind()), enqueueOwners(res, dependent, r.rules.PartitionLabel))
	}
	return b.Complete(r.member.Guard(example, reconciler))
}

func ownerUIDs(obj client.Object) []string {
	var uids []string
	for _, ref := range obj.GetOwnerReferences() {
		uids = append(uids, string(ref.UID))
	}
	return uids
}

// enqueueOwners wakes an owner when it gains or loses a dependent. One that changes owner gets its
// reference first and its partition later, and counts only with both.
func enqueueOwners(owner, dependent *stamp.Resource, partitionLabel string) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	enqueue := func(obj client.Object, q queue) {
		for _, ref := range obj.GetOwnerReferences() {
			if dependent.OwnerFor(ref) != owner {
				continue
			}
			key := client.ObjectKey{Name: ref.Name}
			if owner.Namespaced {
				key.Namespace = obj.GetNamespace()
			}
			q.AddAfter(ctrl.Request{NamespacedName: key}, gatherPeriod)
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
