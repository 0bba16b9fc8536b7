// Package backfill makes every change of stamps that admission cannot: late names and owners,
// objects that missed the webhook, moves, and leaving.
//
// Each Ring has a runner. Its watches and sweeps look at every object but keep only those that need
// something. An owner that changes place goes through a family pass, which moves its dependents first.
package backfill

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/contest"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/reconcile/ringstatus"
	"github.com/signet-k8s/signet/internal/reconcile/supervise"
	"github.com/signet-k8s/signet/internal/rulebook"
)

// Options configure the backfill.
type Options struct {
	// Rate is the most writes a second for each Ring. Zero is no limit.
	Rate float64
	// RelistInterval is the time between sweeps over all of a Ring's objects, before jitter.
	RelistInterval time.Duration
	// Namespace is the server's, where the members of Builtin rings keep their Leases.
	Namespace string
	// Configurations has the fights over webhook configurations, which the backfill reports with its own.
	Configurations *contest.Tracker
}

// cluster is what runners share.
type cluster struct {
	Options
	client     client.Client
	live       client.Reader
	objects    *objects.Client
	namespaces cache.Informer
}

type reconciler struct {
	cluster
	book    *rulebook.Book
	runners *supervise.Group[assignment]
}

// assignment is what a runner is started with.
type assignment struct {
	entry *rulebook.Entry
	// suspended is set while the Ring is not ready. Its rules may then be incomplete, so the runner
	// does no more than keep deletions going.
	suspended bool
}

// Setup adds the controller, which runs on the leader.
func Setup(ctx context.Context, mgr ctrl.Manager, book *rulebook.Book, objectClient *objects.Client, opts Options) error {
	namespaces, err := mgr.GetCache().GetInformer(ctx, namespaceMetadata())
	if err != nil {
		return err
	}
	r := &reconciler{
		cluster: cluster{Options: opts, client: mgr.GetClient(), live: mgr.GetAPIReader(), objects: objectClient, namespaces: namespaces},
		book:    book,
		runners: supervise.NewGroup[assignment](true),
	}
	if err := mgr.Add(r.runners); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("backfill").For(&v1alpha1.Ring{}).WatchesRawSource(book.Source()).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := r.client.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		r.runners.Stop(req.Name, func() { metrics.Forget(req.Name) })
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}

	// Until the webhook goes by this generation, the two could undo each other's work.
	entry, readiness := r.book.Get(ring.Name), ringstatus.Reason(ring, v1alpha1.ConditionReady)
	if !isCurrent(entry, ring) || readiness == "" || len(ring.Status.Resources) == 0 {
		r.runners.Stop(ring.Name, func() {})
		return ctrl.Result{}, nil
	}
	ready := readiness == v1alpha1.ReasonRegistered && len(entry.Problems) == 0
	job := assignment{entry: entry, suspended: !ready && readiness != v1alpha1.ReasonDeleting}
	log := ctrl.Log.WithName("backfill").WithValues("ring", ring.Name)
	r.runners.Ensure(ring.Name, job, func(ctx context.Context) {
		newRunner(r.cluster, job).run(ctrl.LoggerInto(ctx, log))
	})
	return ctrl.Result{}, nil
}

// isCurrent reports whether an entry has the Ring's spec and, on a Named ring, the table made for
// that spec. By an older table, a move that has yet to begin would be reported as finished.
func isCurrent(entry *rulebook.Entry, ring *v1alpha1.Ring) bool {
	tableBehind := ring.Spec.Members.Type == v1alpha1.MembersNamed && ringstatus.Reason(ring, v1alpha1.ConditionAssigned) == ""
	return entry.Describes(ring) && entry.HasTable(ring) && !tableBehind
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return namespace
}
