package backfill

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	reportInterval = 250 * time.Millisecond
	// progressInterval spaces out writes that only update the counts. Every member watches the Ring.
	progressInterval = 2 * time.Second
)

// reporter keeps the Backfilled condition and the metrics, and removes from the Ring's status the
// resources that carry no more stamps.
type reporter struct {
	spec     spec
	leaving  leaving
	client   client.Client
	progress *progress.Record
	// writes returns the number of patches so far.
	writes func() int64
	// stamps and configurations have the fights over objects, and over the webhook configurations of all Rings.
	stamps, configurations *contest.Tracker
	// memberLeases returns the Leases on which members report their own fights and failures.
	memberLeases func(*v1alpha1.Ring) []client.ObjectKey

	// writesBeforeSweep is what writes returned before the current sweep.
	writesBeforeSweep int64
	lastSaved         time.Time
}

func (r *reporter) run(ctx context.Context) {
	for sleep.For(ctx, reportInterval) {
		r.report(ctx)
	}
}

func (r *reporter) report(ctx context.Context) {
	name := r.spec.entry.Rules.Ring.Name
	s := r.progress.Summarize()
	metrics.BackfillWaiting.WithLabelValues(name).Set(float64(s.Waiting))
	metrics.BackfillOldest.WithLabelValues(name).Set(s.Oldest.Seconds())
	if !s.Sweeping && !s.Swept.From.IsZero() {
		r.writesBeforeSweep = r.writes()
	}

	cached := &v1alpha1.Ring{}
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, cached, client.UnsafeDisableDeepCopy)
	if err != nil || !isCurrent(r.spec.entry, cached) {
		return
	}
	r.addOthers(ctx, cached, &s)
	metrics.Failures.WithLabelValues(name).Set(float64(s.Failures()))
	metrics.ContestedObjects.WithLabelValues(name).Set(float64(s.Contested.Count))

	ring := r.nextStatus(cached, s, r.writes()-r.writesBeforeSweep, time.Now())
	if ring == nil {
		return
	}
	r.lastSaved = time.Now()
	err = ringstatus.Save(ctx, r.client, cached, ring)
	if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
		ctrl.LoggerFrom(ctx).Error(err, "Could not report progress")
	}
}

// addOthers adds the fights over the Ring's stamps and its webhook configuration to a summary, and what
// its members report.
func (r *reporter) addOthers(ctx context.Context, ring *v1alpha1.Ring, s *progress.Summary) {
	configurations := slices.DeleteFunc(r.configurations.Contests(),
		func(c contest.Contest) bool { return c.Ring != ring.Name })
	s.Contested = ringstatus.Summarize(slices.Concat(r.stamps.Contests(), configurations))
	for _, key := range r.memberLeases(ring) {
		var lease coordinationv1.Lease
		if r.client.Get(ctx, key, &lease, client.UnsafeDisableDeepCopy) == nil {
			s.Contested.Add(ringstatus.DecodeSummary(lease.Annotations[ringstatus.AnnotationContested]))
			s.MembersFailing.Add(ringstatus.DecodeSummary(lease.Annotations[ringstatus.AnnotationFailing]))
		}
	}
}

// nextStatus returns a copy of the Ring with the status to save, or nil if no write is due. It does no I/O.
func (r *reporter) nextStatus(cached *v1alpha1.Ring, s progress.Summary, patched int64, now time.Time) *v1alpha1.Ring {
	previous := ringstatus.Reason(cached, v1alpha1.ConditionBackfilled)
	reason, message := s.Condition(progress.Pipeline{
		Suspended: r.spec.suspended,
		Leaving:   r.leaving.any,
		Patched:   patched,
		WasBusy:   previous != v1alpha1.ReasonUpToDate && now.Sub(s.Swept.Until) < progress.Patience,
	})
	left := r.hasLeft(s)
	if !left && reason == previous {
		sameMessage := message == ringstatus.Current(cached, v1alpha1.ConditionBackfilled).Message
		if sameMessage || now.Sub(r.lastSaved) < progressInterval {
			return nil
		}
	}
	ring := cached.DeepCopy()
	ringstatus.SetCondition(ring, v1alpha1.ConditionBackfilled, reason == v1alpha1.ReasonUpToDate, reason, message)
	if left {
		gone := stamp.LeavingResources(ring)
		ring.Status.Resources = slices.DeleteFunc(ring.Status.Resources, func(res v1alpha1.ResourceStatus) bool {
			return slices.Contains(gone, res.GroupResource())
		})
	}
	return ring
}

// hasLeft reports whether the leaving resources carry no more stamps.
func (r *reporter) hasLeft(s progress.Summary) bool {
	rulesComplete := !r.spec.suspended && len(r.spec.entry.Problems) == 0
	return r.leaving.any && rulesComplete && s.Leaving == 0 && !s.Swept.From.Before(r.leaving.admissionEnded)
}
