package backfill

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

const (
	reportInterval = 250 * time.Millisecond
	// progressInterval spaces out writes that only update the counts. Every member watches the Ring.
	progressInterval = 2 * time.Second
)

// reporter keeps the Backfilled condition and the metrics, and removes from the Ring's status the
// resources that carry no more stamps.
type reporter struct {
	*shared
	queue  *queue
	writer *writer
}

func (r *reporter) run(ctx context.Context) {
	var lastWrite time.Time
	for writes := int64(0); sleep.For(ctx, reportInterval); {
		s := r.progress.summarize()
		metrics.BackfillWaiting.WithLabelValues(r.rules.Ring.Name).Set(float64(s.waiting))
		metrics.BackfillOldest.WithLabelValues(r.rules.Ring.Name).Set(s.oldest.Seconds())
		if s.draining.count > 0 && !r.unheld(ctx, r.client).IsEmpty() {
			r.queue.addDraining()
		}
		if !s.sweeping && !s.swept.from.IsZero() {
			writes = r.writer.writes.Load()
		}

		cached := &v1alpha1.Ring{}
		if err := r.client.Get(ctx, client.ObjectKeyFromObject(r.rules.Ring), cached, client.UnsafeDisableDeepCopy); err != nil || !isCurrent(r.entry, cached) {
			continue
		}
		r.addOthers(ctx, cached, &s)
		metrics.Failures.WithLabelValues(r.rules.Ring.Name).Set(float64(len(s.faults) + s.failing.count + s.membersFailing.Count))
		metrics.ContestedObjects.WithLabelValues(r.rules.Ring.Name).Set(float64(s.contested.Count))
		// Objects that a sweep has just queued keep the condition false, even though they have not waited long.
		previous := ringstatus.Reason(cached, v1alpha1.ConditionBackfilled)
		reason, message := r.condition(s, r.writer.writes.Load()-writes, previous != v1alpha1.ReasonUpToDate && time.Since(s.swept.until) < patience)
		message += s.describeCuts()
		sameReason, left := reason == previous, r.hasLeft(s)
		if !left && sameReason && (message == ringstatus.Current(cached, v1alpha1.ConditionBackfilled).Message || time.Since(lastWrite) < progressInterval) {
			continue
		}
		ring := cached.DeepCopy()
		ringstatus.SetCondition(ring, v1alpha1.ConditionBackfilled, reason == v1alpha1.ReasonUpToDate, reason, message)
		if left {
			leaving := stamp.LeavingResources(ring)
			ring.Status.Resources = slices.DeleteFunc(ring.Status.Resources, func(res v1alpha1.ResourceStatus) bool {
				return slices.Contains(leaving, res.GroupResource())
			})
		}
		lastWrite = time.Now()
		if err := ringstatus.Save(ctx, r.client, cached, ring); err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
			ctrl.LoggerFrom(ctx).Error(err, "Could not report progress")
		}
	}
}

// addOthers adds the fights over the Ring's stamps and its webhook configuration to a summary, and what
// its Builtin members report.
func (r *reporter) addOthers(ctx context.Context, ring *v1alpha1.Ring, s *summary) {
	configurations := slices.DeleteFunc(r.Configurations.Contests(), func(c contest.Contest) bool { return c.Ring != ring.Name })
	s.contested = ringstatus.Summarize(slices.Concat(r.contests.Contests(), configurations))
	if !r.rules.Members.ServerReconciles {
		return
	}
	for _, member := range ring.Status.Members {
		var lease coordinationv1.Lease
		if r.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: member.Name}, &lease, client.UnsafeDisableDeepCopy) == nil {
			s.contested.Add(ringstatus.DecodeSummary(lease.Annotations[ringstatus.AnnotationContested]))
			s.membersFailing.Add(ringstatus.DecodeSummary(lease.Annotations[ringstatus.AnnotationFailing]))
		}
	}
}

// condition returns the text of the Backfilled condition. patched counts the writes of the current sweep.
func (r *reporter) condition(s summary, patched int64, wasBusy bool) (reason, message string) {
	switch waits := s.describeWaits(); {
	case r.suspended:
		return v1alpha1.ReasonSuspended, "The Ring is not ready, so stamps stay as they are"
	case len(s.faults) > 0:
		return v1alpha1.ReasonFailing, text.EnumerateClauses(s.faults, namesInMessage)
	case s.failing.count > 0:
		return v1alpha1.ReasonFailing, fmt.Sprintf("%s be patched: %s", counted(s.failing.count, "cannot", "cannot"), s.failing.enumerate(": "))
	case s.membersFailing.Count > 0:
		return v1alpha1.ReasonFailing, "Some objects cannot be reported on or let go, often because of an admission policy or a missing right: " + s.membersFailing.String()
	case s.contested.Count > 0:
		return v1alpha1.ReasonContested, fmt.Sprintf("Another writer keeps undoing Signet's writes, so they are made ever less often: %s. "+
			"Stop that writer, take the objects out of the Ring, or for status.conditions set reportWith: Events", s.contested)
	case s.swept.from.IsZero() || (s.sweeping && patched > 0) || r.hasLeavingResources():
		return v1alpha1.ReasonInProgress, fmt.Sprintf("Looked at %d objects and patched %d so far; %d are waiting", s.checked, patched, s.waiting)
	case waits != "":
		return v1alpha1.ReasonWaitingForDrain, waits
	case s.late+s.ordered > 0 || (s.waiting > s.held.count && wasBusy):
		return v1alpha1.ReasonInProgress, counted(s.waiting, "is waiting", "are waiting")
	case s.held.count > 0:
		return v1alpha1.ReasonHeldBack, fmt.Sprintf("%s not patched, because more than the stamps would change: %s. %s",
			counted(s.held.count, "is", "are"), s.held.enumerate(": "), strings.Join(sets.List(s.waysOn), ". "))
	case s.outOfReach.count > 0:
		return v1alpha1.ReasonUpToDate, fmt.Sprintf("%s left out, in namespaces that the platform has taken out of the webhook and where it refuses patches: %s",
			counted(s.outOfReach.count, "is", "are"), s.outOfReach.enumerate(""))
	default:
		return v1alpha1.ReasonUpToDate, "No object is waiting for a stamp"
	}
}

// hasLeft reports whether the leaving resources carry no more stamps.
func (r *reporter) hasLeft(s summary) bool {
	return r.hasLeavingResources() && !r.suspended && len(r.entry.Problems) == 0 && s.leaving == 0 && !s.swept.from.Before(r.admissionEnded())
}
