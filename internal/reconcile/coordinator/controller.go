// Package coordinator writes each Ring's partition table, fences members and clears old Leases.
// The decisions are package balance's.
package coordinator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/isolate"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/lease/liveness"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/table"
)

// retryInterval follows a conflict, in case the event that explains it is filtered out or late.
const retryInterval = 250 * time.Millisecond

// passTimeout ends a pass whose request is never answered. No other pass over that Ring can start,
// so nothing would be handed over in the meantime.
const passTimeout = 10 * time.Second

type reconciler struct {
	client    client.Client
	leases    *leaseReader
	pods      *podWatcher
	written   syncmap.Map[string, written]                      // by Ring
	failovers syncmap.Map[string, map[string]liveness.Failover] // by Ring
	counter   *counter
	bigKeys   bigKeys
	histories syncmap.Map[string, balance.History] // by Ring
	memories  syncmap.Map[string, isolate.Memory]  // by Ring
	services  syncmap.Map[string, service]         // by Ring
	handovers handoverTimer
	events    announcer
}

// Setup adds the controller, which runs on the leader. Every replica watches the Leases, so that a new leader already
// knows when each was last renewed.
func Setup(
	mgr ctrl.Manager, rings *ringcache.Cache, objectClient *objects.Client, clock *lease.Clock, serverNamespace string,
) error {
	leases := &leaseReader{cache: mgr.GetCache(), live: mgr.GetAPIReader(), serverNamespace: serverNamespace, clock: clock}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), leases: leases, pods: newPodWatcher(core), counter: newCounter(rings.Get, objectClient),
		events: newAnnouncer(mgr.GetClient()),
	}
	r.bigKeys.rings, r.bigKeys.objects = rings.Get, objectClient
	if err := errors.Join(mgr.Add(r.counter.jobs), mgr.Add(r.events)); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("coordinator").For(&v1alpha1.Ring{}).
		Watches(&coordinationv1.Lease{}, handler.EnqueueRequestsFromMapFunc(r.ringsOf),
			builder.WithPredicates(predicate.Funcs{UpdateFunc: moreThanRenewed})).
		WatchesRawSource(r.pods).WatchesRawSource(r.counter).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			ReconciliationTimeout:   passTimeout,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](10*time.Millisecond,
				time.Second),
		}).
		Complete(r)
}

// moreThanRenewed filters out plain renewals. A missed renewal is found by the timer that each pass sets.
func moreThanRenewed(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*coordinationv1.Lease), e.ObjectNew.(*coordinationv1.Lease)
	spec := before.Spec
	spec.RenewTime = after.Spec.RenewTime
	return before.UID != after.UID || !equality.Semantic.DeepEqual(spec, after.Spec) ||
		!equality.Semantic.DeepEqual(before.Labels, after.Labels) ||
		!maps.Equal(withoutReports(before), withoutReports(after))
}

// withoutReports returns a Lease's annotations with no more of its activity than whether it is failing, and no more of
// its load than whether it has any. Both change at each renewal, and are read when a timer calls for them.
func withoutReports(lease *coordinationv1.Lease) map[string]string {
	annotations := maps.Clone(lease.Annotations)
	delete(annotations, v1alpha1.AnnotationActivity)
	if activity.Parse(lease.Annotations[v1alpha1.AnnotationActivity]).IsFailing() {
		annotations[v1alpha1.AnnotationActivity] = "failing"
	}
	if annotations[v1alpha1.AnnotationLoad] != "" {
		annotations[v1alpha1.AnnotationLoad] = "some"
	}
	return annotations
}

func (r *reconciler) ringsOf(ctx context.Context, lease client.Object) []ctrl.Request {
	var rings v1alpha1.RingList
	if err := r.client.List(ctx, &rings, client.UnsafeDisableDeepCopy); err != nil {
		return nil // Only at shutdown.
	}
	var requests []ctrl.Request
	for _, ring := range rings.Items {
		isMember := r.leases.namespaceOf(&ring) == lease.GetNamespace() &&
			(selectorOf(&ring).Matches(labels.Set(lease.GetLabels())) || listed(&ring, lease.GetName()))
		if isMember || liveness.Follows(&ring, lease) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: ring.Name}})
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := r.client.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		r.leases.missing.Delete(req.Name)
		r.pods.follow(req.Name, "")
		r.histories.Delete(req.Name)
		r.memories.Delete(req.Name)
		r.services.Delete(req.Name)
		r.written.Delete(req.Name)
		r.failovers.Delete(req.Name)
		r.counter.stop(req.Name)
		r.bigKeys.known.Delete(req.Name)
		r.handovers.began.Delete(req.Name)
		metrics.Forget(req.Name)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}

	members := membership.Of(ring)
	state := balance.State{
		RingUID: ring.UID, Partitions: int(ring.Spec.Partitions), Table: table.Read(&ring.Status),
		// Members that do not follow the table would keep working even if it were emptied.
		Closing: ring.DeletionTimestamp != nil && members.AnswersTables, NoAnswers: !members.AnswersTables,
		Layout: placement.Of(ring), History: r.histories.Get(ring.Name),
	}
	count := r.counter.follow(ring, !members.AnswersTables && state.Layout.ByLoad())
	state.Counted, state.CountedAt = count.report, count.at
	var plan balance.Plan
	var leases map[string]*coordinationv1.Lease
	var shards liveness.Verdict
	var verdict isolate.Verdict
	var err error
	if len(members.Names) > 0 {
		state.FirstEpoch, state.Now = firstEpoch(ring, 0), time.Now()
		plan, shards, err = r.planListed(ctx, ring, state, members.Names)
		if err != nil {
			return ctrl.Result{}, err
		}
	} else {
		leases, err = r.readMembers(ctx, ring, &state)
		if errors.Is(err, errCacheBehind) {
			return ctrl.Result{RequeueAfter: time.Second}, nil // The Ring's event usually comes first.
		}
		if err != nil {
			return ctrl.Result{}, errors.Join(err, r.publishUnread(ctx, ring, err))
		}
		r.pods.markDead(ring.Name, r.leases.namespaceOf(ring), state.Leases)
		verdict = r.isolate(ring, &state)
		plan = balance.Next(state)
		verdict.Memory.Fencing(plan.Fence)
	}
	r.histories.Set(ring.Name, plan.History)
	metrics.BalanceMoves.WithLabelValues(ring.Name).Add(float64(plan.Balance.Moves))
	r.events.announce(ctx, ring, rolloutEvents(plan)...)
	served := judgeService(r.services.Get(ring.Name), ring, state, plan)
	r.services.Set(ring.Name, served)
	plan.Wake = earlier(served.wake, verdict.Wake)

	errs := []error{r.publish(ctx, ring, pass{state, plan, shards, served, verdict, count.err})}
	for _, lease := range plan.Fence {
		event := fenceEvent(lease, state.Table.RowOf(lease.UID))
		errs = append(errs, r.fence(ctx, ring, leases[lease.Name], event))
		if ctx.Err() != nil {
			return result(plan, errs) // The next pass has fewer to do.
		}
	}
	// Leases are deleted only after the table was written. If that write conflicted, the newer table may still list one
	// of them, and its member would be waited for as vanished.
	if errs[0] == nil {
		for _, lease := range plan.Delete {
			ended := leases[lease.Name]
			errs = append(errs, r.client.Delete(ctx, ended, client.Preconditions{
				UID: &ended.UID, ResourceVersion: &ended.ResourceVersion,
			}))
			if ctx.Err() != nil {
				break
			}
		}
	}
	return result(plan, errs)
}

func result(plan balance.Plan, errs []error) (ctrl.Result, error) {
	stale := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }
	var result ctrl.Result
	if !plan.Wake.IsZero() {
		result.RequeueAfter = max(time.Until(plan.Wake), time.Millisecond)
	}
	if slices.ContainsFunc(errs, stale) && (plan.Wake.IsZero() || result.RequeueAfter > retryInterval) {
		result.RequeueAfter = retryInterval
	}
	if err := errors.Join(slices.DeleteFunc(errs, stale)...); err != nil {
		return ctrl.Result{}, err
	}
	return result, nil
}

// pass is what one pass over a Ring has read and decided.
type pass struct {
	state   balance.State
	plan    balance.Plan
	shards  liveness.Verdict
	service service
	verdict isolate.Verdict
	// countErr is why the Ring's objects could not be counted.
	countErr error
}

func (p pass) unassigned() int {
	return p.state.All().Difference(p.plan.Table.Granted().Union(p.service.inTransit)).Len()
}

func (r *reconciler) publish(ctx context.Context, ring *v1alpha1.Ring, p pass) error {
	before := ring.DeepCopy()
	p.plan.Table.Write(&ring.Status)
	ring.Status.Suspects = p.verdict.Suspects
	setConditions(ring, p)
	setPins(ring, p.state.All(), p.plan.Table)
	setBalance(ring, p.state.Layout, p.plan.Balance, r.bigKeys.describe(ctx, ring, p.state, p.plan), p.countErr)
	if err := ringstatus.Save(ctx, r.client, before, ring); err != nil {
		return err
	}
	r.memories.Set(ring.Name, p.verdict.Memory)
	r.written.Set(ring.Name, written{ring.UID, p.plan.Table.Epoch})
	if before.Status.Epoch != ring.Status.Epoch {
		ctrl.LoggerFrom(ctx).Info("Wrote the table", "epoch", ring.Status.Epoch, "members", len(p.plan.Table.Rows),
			"unassigned", p.unassigned())
	}
	r.export(ring.Name, p)
	r.events.announce(ctx, ring, tableEvents(ring, p)...)
	return nil
}

// publishUnread sets Assigned to false while the Leases cannot be read.
func (r *reconciler) publishUnread(ctx context.Context, ring *v1alpha1.Ring, cause error) error {
	if errors.Is(cause, context.Canceled) {
		return nil // The server is stopping.
	}
	// The read may have used up the pass's time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), passTimeout/2)
	defer cancel()
	before := ring.DeepCopy()
	setUnread(ring, cause)
	// No member is known to be serving.
	metrics.MembersNotServing.WithLabelValues(ring.Name).Set(float64(max(len(ring.Status.Members), 1)))
	return ringstatus.Save(ctx, r.client, before, ring)
}

// fence ends a Lease. The update conflicts if the member has renewed it since that version was read.
func (r *reconciler) fence(
	ctx context.Context, ring *v1alpha1.Ring, read *coordinationv1.Lease, event events.Event,
) error {
	lease := read.DeepCopy()
	membership.Of(ring).Fence(lease)
	if err := r.client.Update(ctx, lease); err != nil {
		return err
	}
	metrics.Fences.WithLabelValues(ring.Name).Inc()
	ctrl.LoggerFrom(ctx).Info("Fenced a member", "member", lease.Name, "detail", event.Note)
	r.events.announce(ctx, ring, event)
	return nil
}
