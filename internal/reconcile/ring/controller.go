// Package ring registers each Ring's webhook, reports whether the Ring is ready, and holds a
// deleted Ring until its stamps are off.
package ring

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/internal/webhook/certs"
)

const (
	// A pass is a dozen requests in a row, so with one worker many Rings would wait in line.
	workers        = 8
	resyncInterval = time.Minute
	retryInterval  = time.Second
	// passTimeout keeps a request that is never answered from taking a worker for good.
	passTimeout = 15 * time.Second
)

type reconciler struct {
	client      client.Client
	rings       *ringcache.Cache
	objects     *objects.Client
	provisioner *provisioner
	rights      *rightsChecker
}

// Setup adds the controller, which runs on the leader.
func Setup(
	mgr ctrl.Manager, rings *ringcache.Cache, objectClient *objects.Client, certWatcher *certs.Watcher,
	endpoint webhook.Endpoint, contests *contest.Tracker,
) error {
	r := &reconciler{
		client:  mgr.GetClient(),
		rings:   rings,
		objects: objectClient,
		provisioner: &provisioner{
			client: mgr.GetClient(), live: mgr.GetAPIReader(), certs: certWatcher, endpoint: endpoint, contests: contests,
		},
		rights: &rightsChecker{client: mgr.GetClient()},
	}
	if err := setUpProber(mgr); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("ring").For(&v1alpha1.Ring{}).
		Watches(&admissionregistrationv1.MutatingWebhookConfiguration{}, handler.EnqueueRequestsFromMapFunc(ringsOf)).
		WatchesRawSource(rings.Source()).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			ReconciliationTimeout:   passTimeout,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](20*time.Millisecond,
				retryInterval),
		}).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := r.client.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		r.rights.granted.Delete(req.Name)
		metrics.Forget(req.Name)
		if postponed, err := r.provisioner.remove(ctx, req.Name, ""); !postponed || err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{RequeueAfter: retryInterval}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	entry := r.rings.Get(ring.Name)
	if !entry.Describes(ring) {
		return ctrl.Result{}, nil // The cache queues the Ring again when it has compiled it.
	}

	pass := r.register
	if ring.DeletionTimestamp != nil {
		pass = r.finalize
	}
	state, err := pass(ctx, ring, entry)
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not finish a pass over the Ring")
		state, err = failedPass(ring, err), nil
	}
	if err == nil && state.reason != "" {
		err = r.report(ctx, ring, state)
	}
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return ctrl.Result{RequeueAfter: retryInterval}, nil // An event usually comes sooner.
	case err != nil:
		return ctrl.Result{}, err
	case state.retry:
		return ctrl.Result{RequeueAfter: retryInterval}, nil
	default:
		return ctrl.Result{RequeueAfter: wait.Jitter(resyncInterval, 0.2)}, nil
	}
}

// register adds the finalizer and records the resources before it applies the webhook, so that every stamp can be found
// again even if it is cut short.
func (r *reconciler) register(ctx context.Context, ring *v1alpha1.Ring, entry *ringcache.Entry) (readiness, error) {
	state, err := checkReadiness(ctx, r.client, r.rights, ring, entry)
	if err != nil {
		return state, err
	}
	if state.reason == v1alpha1.ReasonCannotTell {
		return state, nil // Whatever is registered stays.
	}
	if state.reason != v1alpha1.ReasonRegistered {
		postponed, err := r.provisioner.retire(ctx, ring)
		state.retry = state.retry || postponed
		return state, err
	}
	// The table must come first, because the coordinator reads a finalizer without a table as a lost table.
	if ring.Status.Epoch == 0 || !entry.HasTable(ring) {
		return readiness{}, nil
	}
	if err := r.setFinalizer(ctx, ring, controllerutil.AddFinalizer); err != nil {
		return state, err
	}
	if err := r.recordResources(ctx, ring); err != nil {
		return state, err
	}
	registered, err := r.provisioner.apply(ctx, entry.Rules,
		ringstatus.Reason(ring, v1alpha1.ConditionBackfilled) == v1alpha1.ReasonUpToDate)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return readiness{retry: true}, nil // The cache is behind.
	case err != nil:
		ctrl.LoggerFrom(ctx).Error(err, "Could not apply the webhook configuration")
		return readiness{reason: v1alpha1.ReasonRegistrationFailed, message: err.Error(), retry: true}, nil
	}
	state.retry = registered.again
	if registered.lacksCopyGuard {
		state.message += ". The cluster refuses a webhook for all resources, so references are guarded only on those that " +
			"name owners"
	}
	for _, res := range entry.Rules.Resources {
		if target, _ := r.objects.Target(ctx, res); target.Lossy { // The backfill reports an error.
			state.message += fmt.Sprintf(". The storage version of %s is not served, so the backfill leaves out those objects "+
				"that a patch could take fields from; serve that version, or make another the storage version", res.GroupResource())
		}
	}
	return state, nil
}

func (r *reconciler) recordResources(ctx context.Context, ring *v1alpha1.Ring) error {
	before := ring.DeepCopy()
	for _, res := range ring.Spec.Resources {
		if stamped := (v1alpha1.ResourceStatus{
			Group: res.Group, Resource: res.Resource,
		}); !slices.Contains(ring.Status.Resources, stamped) {
			ring.Status.Resources = append(ring.Status.Resources, stamped)
		}
	}
	return ringstatus.Save(ctx, r.client, before, ring)
}

// finalize stops admission, then waits for the backfill to empty status.resources.
func (r *reconciler) finalize(ctx context.Context, ring *v1alpha1.Ring, entry *ringcache.Entry) (readiness, error) {
	if _, err := r.provisioner.retire(ctx, ring); err != nil {
		return readiness{}, err
	}
	state := readiness{reason: v1alpha1.ReasonDeleting, retry: true}
	switch {
	case len(ring.Status.Resources) > 0 && ringstatus.UnstampingDelay(ring, time.Now()) > 0:
		state.message = "Waiting for the members to let go before the stamps come off"
		return state, nil
	case len(ring.Status.Resources) > 0:
		state.message = "Taking the stamps off; the Backfilled condition shows the progress"
		missing, err := r.rights.missing(ctx, ring, entry.Rules)
		if len(missing) > 0 {
			state.message = "Cannot take the stamps off. " + missingRightsMessage(missing)
		} else if len(entry.Problems) > 0 {
			state.message = "Cannot take the stamps off: " + entry.Problems.ToAggregate().Error()
		}
		if len(missing)+len(entry.Problems) > 0 {
			state.message += `. Or run "kubectl signet cleanup ` + ring.Name + `"`
		}
		return state, err
	case membersMayBeWorking(ring):
		state.message = "Waiting for the members to let go"
		return state, nil
	default:
		return readiness{}, r.setFinalizer(ctx, ring, controllerutil.RemoveFinalizer)
	}
}

// membersMayBeWorking holds a deleted Ring for one lease duration at most. Its table is the only record of a member
// whose Lease has vanished, and a new Ring of the same name would not wait for that member.
func membersMayBeWorking(ring *v1alpha1.Ring) bool {
	return membership.Of(ring).AnswersTables &&
		slices.ContainsFunc(ring.Status.Members, func(m v1alpha1.MemberStatus) bool {
			patience := time.Duration(m.LeaseDurationSeconds+1) * time.Second
			return m.Partitions+m.Releasing != "" && time.Since(ring.DeletionTimestamp.Time) < patience
		})
}

func (r *reconciler) setFinalizer(
	ctx context.Context, ring *v1alpha1.Ring, change func(client.Object, string) bool,
) error {
	before := ring.DeepCopy()
	if !change(ring, v1alpha1.RingFinalizer) {
		return nil
	}
	return r.client.Patch(ctx, ring, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (r *reconciler) report(ctx context.Context, ring *v1alpha1.Ring, state readiness) error {
	before, ready := ring.DeepCopy(), state.reason == v1alpha1.ReasonRegistered
	ring.Status.ObservedGeneration = ring.Generation
	ringstatus.SetConditionStatus(ring, v1alpha1.ConditionReady, state.status(), state.reason, state.message)
	if state.stalled {
		ringstatus.SetCondition(ring, v1alpha1.ConditionStalled, true, state.reason, state.message)
	} else {
		meta.RemoveStatusCondition(&ring.Status.Conditions, v1alpha1.ConditionStalled)
	}
	metrics.RingReady.WithLabelValues(ring.Name).Set(gaugeValue(ready))
	if err := ringstatus.Save(ctx, r.client, before, ring); err != nil {
		return err
	}
	if ringstatus.Reason(before, v1alpha1.ConditionReady) != state.reason {
		ctrl.LoggerFrom(ctx).Info("Readiness changed", "ready", ready, "reason", state.reason, "message", state.message)
	}
	return nil
}
