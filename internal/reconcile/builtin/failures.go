package builtin

import (
	"cmp"
	"context"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// failurePatience keeps an error out of the Ring's status if a retry soon succeeds.
	failurePatience = 3 * time.Second
	// reasonReleaseFailed is that of the Event on an object whose finalizer cannot be removed.
	reasonReleaseFailed = "ReleaseFailed"
)

// failure is an object whose last reconcile returned an error.
type failure struct {
	key    stamp.ID
	cause  string
	since  time.Time
	lasted bool
}

func (f failure) String() string { return f.key.String() + ": " + f.cause }

// reportFailures records the errors of a reconciler, which would otherwise show only in the log.
func (a *actuator) reportFailures(next reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		result, err := next.Reconcile(ctx, req)
		id := stamp.ID{Resource: a.resource, NamespacedName: req.NamespacedName}
		if err == nil {
			a.failures.Delete(id)
			return result, nil
		}
		last := a.failures.Get(id)
		since := cmp.Or(last.since, time.Now())
		lasted := time.Since(since) >= failurePatience
		a.failures.Set(id, failure{key: id, cause: objects.Describe(err), since: since, lasted: lasted})
		if lasted && !last.lasted {
			obj := emptyObject(a.resource.GroupVersionKind())
			if a.member.GetCache().Get(ctx, req.NamespacedName, obj) == nil && obj.DeletionTimestamp != nil {
				a.emit(ctx, obj, state{reasonReleaseFailed, "Signet cannot let it go, and keeps trying. Look for an admission policy that refuses the server's patch; its log has the details. The error is: " + objects.Describe(err)})
			}
		}
		return result, err
	})
}
