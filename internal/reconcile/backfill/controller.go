// Package backfill makes every change of stamps that admission cannot: late names and owners,
// objects that missed the webhook, moves, and leaving.
//
// Each Ring has one pipeline, which runner.go puts together:
//
//	watch.go, sweep.go, bykey.go  find objects
//	goals.go                      drops those that need nothing, and says where the others belong
//	queue.go                      holds them until a worker is free, or until their retry
//	worker.go                     carries out what plan.go decides for an object and its family
//	writer.go                     patches
//	progress.go, report.go        put what is unfinished into the Ring's status
package backfill

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/reconcile/supervise"
	"github.com/signet-k8s/signet/internal/ringcache"
	"github.com/signet-k8s/signet/internal/ringstatus"
)

type reconciler struct {
	cluster
	rings   *ringcache.Cache
	runners *supervise.Group[spec]
}

// Setup adds the controller, which runs on the leader.
func Setup(ctx context.Context, mgr ctrl.Manager, rings *ringcache.Cache, objectClient *objects.Client, opts Options) error {
	namespaces, err := mgr.GetCache().GetInformer(ctx, namespaceMetadata())
	if err != nil {
		return err
	}
	r := &reconciler{
		cluster: cluster{Options: opts, client: mgr.GetClient(), live: mgr.GetAPIReader(), objects: objectClient, namespaces: namespaces},
		rings:   rings,
		runners: supervise.NewGroup[spec](true),
	}
	if err := mgr.Add(r.runners); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("backfill").For(&v1alpha1.Ring{}).WatchesRawSource(rings.Source()).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := r.client.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		r.runners.Stop(req.Name, func() { metrics.Forget(req.Name) })
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}

	// Until the webhook stamps by this generation, it and the backfill could undo each other's writes.
	entry := r.rings.Get(ring.Name)
	state := entry.State(ring)
	if state == ringstatus.Pending || !isCurrent(entry, ring) {
		r.runners.Stop(ring.Name, func() {})
		return ctrl.Result{}, nil
	}
	want := spec{entry: entry, suspended: state != ringstatus.Ready && state != ringstatus.Deleting}
	log := ctrl.Log.WithName("backfill").WithValues("ring", ring.Name)
	r.runners.Ensure(ring.Name, want, func(ctx context.Context) {
		newRunner(r.cluster, want).run(ctrl.LoggerInto(ctx, log))
	})
	return ctrl.Result{}, nil
}
