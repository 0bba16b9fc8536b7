package builtin

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/cascade"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/report"
	"github.com/signet-k8s/signet/internal/reconcile/byowner"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

// failure is an object whose last reconcile returned an error.
type failure struct {
	key    stamp.ID
	cause  string
	streak streak.Streak
}

func (f failure) String() string { return f.key.String() + ": " + f.cause }

// failurePatience keeps an error out of the Ring's status if a retry soon succeeds.
const failurePatience = 3 * time.Second

func (f failure) lasting() bool { return f.streak.Length() >= failurePatience }

// memory is what a member knows of its objects beyond its cache.
type memory struct {
	reports   *report.Records
	failures  syncmap.Map[stamp.ID, failure]
	deletions syncmap.Map[types.UID, *cascade.Deletion] // by owner
	// unreferenced has the dependents that name an owner but have no reference to it.
	unreferenced   *byowner.Index[stamp.ID]
	deleteContests *contest.Tracker
	leftOut        *unlistable
}

func newMemory(leftOut *unlistable) *memory {
	return &memory{
		leftOut:        leftOut,
		reports:        report.NewRecords(),
		unreferenced:   byowner.NewIndex[stamp.ID](),
		deleteContests: contest.NewTracker(cascade.Backoff),
	}
}

// leaseAnnotations pass this member's contested and failing objects to the leader, which alone writes the Ring's
// status.
func (m *memory) leaseAnnotations() map[string]string {
	failing := ringstatus.Summarize(slices.Collect(maps.Values(m.failures.Select(failure.lasting))))
	failing.Add(ringstatus.Summarize(m.leftOut.absences()))
	return map[string]string{
		ringstatus.AnnotationContested: ringstatus.Summarize(slices.Concat(m.reports.Contests(),
			m.deleteContests.Contests())).Encode(),
		ringstatus.AnnotationFailing: failing.Encode(),
	}
}

// forget drops what is known of an object that has gone or moved.
func (m *memory) forget(key stamp.ID) {
	m.reports.Forget(key)
	m.unreferenced.Forget(key)
}

// keepPruned prunes until ctx ends, and keeps the metric of waiting deletions.
func (m *memory) keepPruned(ctx context.Context, ring string, cached client.Reader) {
	waiting := metrics.DeletionsWaiting.WithLabelValues(ring)
	metrics.DeletionTimeouts.WithLabelValues(ring).Add(0)
	defer waiting.Set(0)
	rounds := 0
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		rounds++
		m.prune(ctx, cached, rounds%30 == 0) // Once a minute.
		waiting.Set(float64(m.countDeleting()))
	}, 2*time.Second)
}

// prune forgets the objects that have gone or moved. Unless all is set, it looks only at deleted and failing ones.
func (m *memory) prune(ctx context.Context, cached client.Reader, all bool) {
	cachedUID := func(key stamp.ID) (_ types.UID, gone bool) {
		obj := emptyObject(key.Resource.GroupVersionKind())
		err := cached.Get(ctx, key.NamespacedName, obj, client.UnsafeDisableDeepCopy)
		return obj.UID, apierrors.IsNotFound(err)
	}
	var due []stamp.ID
	for key, deleting := range m.reports.All {
		if deleting || all {
			due = append(due, key)
		}
	}
	for _, key := range due {
		if _, gone := cachedUID(key); gone {
			m.forget(key)
		}
	}
	for key := range m.failures.Select(nil) {
		if _, gone := cachedUID(key); gone {
			m.failures.Delete(key)
		}
	}
	for owner, d := range m.deletions.Select(nil) {
		if uid, _ := cachedUID(d.Owner); uid != owner {
			m.deletions.Delete(owner)
		}
	}
}

func (m *memory) countDeleting() (n int) {
	for _, deleting := range m.reports.All {
		if deleting {
			n++
		}
	}
	return n
}
