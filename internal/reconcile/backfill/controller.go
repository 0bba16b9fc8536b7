// Package backfill makes every change of stamps that admission cannot: late names and owners,
// objects that missed the webhook, moves, and leaving.
//
// Each Ring has one pipeline, which pipeline.go puts together:
//
//	watch.go, sweep.go       find objects
//	goals.go, ownercache.go  drop those that need nothing, and say where the others belong
//	queue.go                 holds them until a worker is free, or until their retry
//	recent.go                spares a worker the read of what an event has just brought
//	worker.go, families.go   carry out what plan.go decides for an object and its family
//	members.go               is what differs by the kind of members: holders.go, or package named
//	writer.go, pace.go       patch, and decide how fast
//	report.go                puts what package progress has as unfinished into the Ring's status
package backfill

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/supervise"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
)

type reconciler struct {
	cluster   cluster
	rings     *ringcache.Cache
	pipelines *supervise.Group[spec]
}

// Setup adds the controller, which runs on the leader.
func Setup(
	ctx context.Context, mgr ctrl.Manager, rings *ringcache.Cache, objectClient *objects.Client, opts Options,
) error {
	namespaces, err := mgr.GetCache().GetInformer(ctx, namespaceMetadata())
	if err != nil {
		return err
	}
	r := &reconciler{
		cluster: cluster{
			opts: opts, client: mgr.GetClient(), live: mgr.GetAPIReader(), objects: objectClient, namespaces: namespaces,
		},
		rings:     rings,
		pipelines: supervise.NewGroup[spec](true),
	}
	if err := mgr.Add(r.pipelines); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("backfill").For(&v1alpha1.Ring{}).
		WatchesRawSource(rings.Source()).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ring := &v1alpha1.Ring{}
	if err := r.cluster.client.Get(ctx, req.NamespacedName, ring); apierrors.IsNotFound(err) {
		r.pipelines.Stop(req.Name, func() { metrics.Forget(req.Name) })
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}

	// Until the webhook stamps by this generation, it and the backfill could undo each other's writes.
	entry := r.rings.Get(ring.Name)
	state := entry.State(ring)
	delay := ringstatus.UnstampingDelay(ring, time.Now())
	if state == ringstatus.Pending || !isCurrent(entry, ring) || delay > 0 {
		r.pipelines.Stop(ring.Name, func() {})
		return ctrl.Result{RequeueAfter: delay}, nil
	}
	want := spec{entry: entry, suspended: state != ringstatus.Ready && state != ringstatus.Deleting}
	log := ctrl.Log.WithName("backfill").WithValues("ring", ring.Name)
	r.pipelines.Ensure(ring.Name, want, func(ctx context.Context) {
		newPipeline(r.cluster, want).run(ctrl.LoggerInto(ctx, log))
	})
	return ctrl.Result{}, nil
}
