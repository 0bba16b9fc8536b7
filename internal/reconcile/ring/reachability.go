package ring

import (
	"context"
	"errors"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/webhook"
)

const (
	probeInterval = 10 * time.Second
	probeTimeout  = 8 * time.Second
	// probePatience allows for API servers to load a new configuration, and for a change of leader.
	probePatience = 3 * time.Second
	probeRetry    = 250 * time.Millisecond
)

// prober keeps each Ring's Reachable condition.
type prober struct {
	client   client.Client
	failures syncmap.Map[string, streak.Streak] // by Ring
}

func setUpProber(mgr ctrl.Manager) error {
	// The table and the other conditions change far more often, and say nothing of the webhook.
	readinessChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*v1alpha1.Ring), e.ObjectNew.(*v1alpha1.Ring)
		return before.Status.ObservedGeneration != after.Status.ObservedGeneration ||
			ringstatus.Reason(before, v1alpha1.ConditionReady) != ringstatus.Reason(after, v1alpha1.ConditionReady)
	}}
	return ctrl.NewControllerManagedBy(mgr).Named("reachability").
		For(&v1alpha1.Ring{}, builder.WithPredicates(readinessChanged)).
		Watches(&configuration{}, handler.Funcs{UpdateFunc: probeSoon}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 32}). // A probe that is not answered takes two seconds.
		Complete(&prober{client: mgr.GetClient()})
}

// probeSoon tries a configuration's new address or CA once the API servers have had time to load it.
func probeSoon(ctx context.Context, e event.UpdateEvent, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) {
	for _, ring := range ringsOf(ctx, e.ObjectNew) {
		time.AfterFunc(time.Second, func() { queue.Add(ring) }) // AddAfter would fold into a probe that is due sooner.
	}
}

func (p *prober) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := p.client.Get(ctx, req.NamespacedName, ring); err != nil {
		p.failures.Delete(req.Name)
		metrics.RingReachable.DeleteLabelValues(req.Name)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	next := ctrl.Result{RequeueAfter: wait.Jitter(probeInterval, 0.1)}
	want := metav1.Condition{
		Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonNotRegistered,
		Message: "The Ring is not ready, so its webhook stamps nothing",
	}
	switch state := ringstatus.StateOf(ring); {
	case state == ringstatus.Pending:
		return next, nil
	case state == ringstatus.Ready || (state == ringstatus.CannotTell && p.isRegistered(ctx, ring.Name)):
		probing, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		err := webhook.Probe(probing, p.client, ring.Name)
		if err == nil {
			p.failures.Delete(ring.Name)
		} else {
			failures := p.failures.Get(ring.Name).Extend(time.Now())
			p.failures.Set(ring.Name, failures)
			if failures.Length() < probePatience {
				return ctrl.Result{RequeueAfter: probeRetry}, nil
			}
		}
		want = reachability(err)
		if want.Status == metav1.ConditionUnknown {
			metrics.RingReachable.DeleteLabelValues(ring.Name)
		} else {
			metrics.RingReachable.WithLabelValues(ring.Name).Set(gaugeValue(err == nil))
		}
		if err != nil {
			next.RequeueAfter /= 2
		}
	default:
		p.failures.Delete(ring.Name)
		metrics.RingReachable.DeleteLabelValues(ring.Name)
	}
	if err := p.report(ctx, ring, want); err != nil {
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			ctrl.LoggerFrom(ctx).Error(err, "Could not report reachability")
			return next, nil
		}
		next.RequeueAfter = probeRetry
	}
	return next, nil
}

func (p *prober) isRegistered(ctx context.Context, ring string) bool {
	return p.client.Get(ctx, client.ObjectKey{Name: webhook.ConfigurationName(ring)}, &configuration{},
		client.UnsafeDisableDeepCopy) == nil
}

func reachability(err error) metav1.Condition {
	switch {
	case err == nil:
		return metav1.Condition{
			Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonAnswered, Message: "The API server reaches the webhook",
		}
	case errors.Is(err, webhook.ErrCallFailed):
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonCallFailed,
			Message: "Check the webhook's Service, its certificate, and any firewall before the server's port, because " +
				err.Error()}
	case errors.Is(err, webhook.ErrNotCalled):
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonNotCalled,
			Message: "The API server does not call the webhook. Look for whatever deletes or edits the Ring's " +
				"MutatingWebhookConfiguration"}
	default:
		return metav1.Condition{
			Status: metav1.ConditionUnknown, Reason: v1alpha1.ReasonCannotTell,
			Message: "A dry run of a patch to this Ring failed: " + err.Error(),
		}
	}
}

var numbers = regexp.MustCompile(`[0-9]+`)

// report skips a message that differs only in a port or a time, because every member watches the Ring.
func (p *prober) report(ctx context.Context, ring *v1alpha1.Ring, want metav1.Condition) error {
	// Others have probably written the status during a probe that was slow.
	before := &v1alpha1.Ring{}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(ring), before); err != nil || before.UID != ring.UID ||
		before.Generation != ring.Generation {
		return err
	}
	have := ringstatus.Current(before, v1alpha1.ConditionReachable)
	if have != nil && numbers.ReplaceAllString(have.Message, "") == numbers.ReplaceAllString(want.Message, "") {
		return nil
	}
	ring = before.DeepCopy()
	ringstatus.SetConditionStatus(ring, v1alpha1.ConditionReachable, want.Status, want.Reason, want.Message)
	return ringstatus.Save(ctx, p.client, before, ring)
}

func gaugeValue(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
