package builtin

import (
	"context"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// reasonReleaseFailed is that of the Event on an object whose finalizer cannot be removed.
const reasonReleaseFailed = "ReleaseFailed"

// failureReporter records the errors of a reconciler, which would otherwise show only in the log.
type failureReporter struct {
	next     reconcile.Reconciler
	resource *stamp.Resource
	cached   client.Reader
	failures *syncmap.Map[stamp.ID, failure]
	events   func() events.Sender
}

func (r failureReporter) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	result, err := r.next.Reconcile(ctx, req)
	id := stamp.ID{Resource: r.resource, NamespacedName: req.NamespacedName}
	if err == nil {
		r.failures.Delete(id)
		return result, nil
	}
	last := r.failures.Get(id)
	current := failure{key: id, cause: objects.Describe(err), streak: last.streak.Extend(time.Now())}
	r.failures.Set(id, current)
	if current.lasting() && !last.lasting() {
		r.warnIfDeleted(ctx, current)
	}
	return result, err
}

func (r failureReporter) warnIfDeleted(ctx context.Context, f failure) {
	kind := r.resource.GroupVersionKind()
	obj := emptyObject(kind)
	if r.cached.Get(ctx, f.key.NamespacedName, obj) != nil || obj.DeletionTimestamp == nil {
		return
	}
	r.events().Warn(ctx, kind, obj, reasonReleaseFailed, "Signet cannot let it go, and keeps trying. "+
		"Look for an admission policy that refuses the server's patch; its log has the details. The error is: "+f.cause)
}
