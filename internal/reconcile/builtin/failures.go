package builtin

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// failurePatience keeps an error that a retry mends out of the Ring's status.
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

type failures struct {
	mu    sync.Mutex
	byKey map[stamp.ID]failure
}

func newFailures() *failures { return &failures{byKey: map[stamp.ID]failure{}} }

// record takes a reconcile's error, and reports whether the object has just begun to count as failing.
func (s *failures) record(key stamp.ID, err error) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		delete(s.byKey, key)
		return false
	}
	f, known := s.byKey[key]
	if !known {
		f = failure{key: key, since: time.Now()}
	}
	news = !f.lasted && time.Since(f.since) >= failurePatience
	f.cause, f.lasted = objects.Describe(err), f.lasted || news
	s.byKey[key] = f
	return news
}

func (s *failures) all() []failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.byKey))
}

func (s *failures) lasting() []failure {
	return slices.DeleteFunc(s.all(), func(f failure) bool { return !f.lasted })
}

// reportFailures records the errors of a reconciler, which would otherwise show only in the log.
func (a *actuator) reportFailures(next reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		result, err := next.Reconcile(ctx, req)
		if a.failures.record(stamp.ID{Resource: a.resource, NamespacedName: req.NamespacedName}, err) {
			obj := blank(a.resource.GroupVersionKind())
			if a.member.GetCache().Get(ctx, req.NamespacedName, obj) == nil && obj.DeletionTimestamp != nil {
				a.emit(ctx, obj, state{reasonReleaseFailed, "Signet cannot let it go, and keeps trying. Look for an admission policy that refuses the server's patch; its log has the details. The error is: " + objects.Describe(err)})
			}
		}
		return result, err
	})
}
