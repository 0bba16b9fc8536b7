package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/signet-k8s/signet/internal/kube/notfound"
)

// busyPeriod is the wait, before jitter, of an object whose SerializeBy key is in use or whose cached copy is stale.
const busyPeriod = 50 * time.Millisecond

// Reconciler is a reconcile.Reconciler that drives an Actuator.
type Reconciler[T client.Object] struct {
	mgr      manager.Manager
	example  T
	kind     schema.GroupVersionKind
	actuator Actuator[T]
	opts     Options[T]
	status   *StatusPatcher
	owners   *OwnerResolver
	busyKeys sync.Map

	ownWrites ownWrites
	// failures has a *failure for each objectGeneration that has failed lately.
	failures *cache.Expiring
	// hasErrorCondition is whether errors are reported in a condition as well as in Events.
	hasErrorCondition bool
	host              string
}

// New returns a Reconciler for objects like example, which is empty but for the kind of an
// unstructured or metadata-only object. mgr may be a shard.Member.
func New[T client.Object](
	mgr manager.Manager, example T, actuator Actuator[T], opts Options[T],
) (*Reconciler[T], error) {
	kind, err := mgr.GetClient().GroupVersionKindFor(example)
	if err != nil {
		return nil, err
	}
	if problems := validation.IsQualifiedName(opts.Finalizer); opts.Finalizer != "" && len(problems) > 0 {
		return nil, fmt.Errorf("finalizer %q: %s", opts.Finalizer, strings.Join(problems, "; "))
	}
	if opts.Finalizer == metav1.FinalizerOrphanDependents || opts.Finalizer == metav1.FinalizerDeleteDependents {
		return nil, fmt.Errorf("finalizer %q belongs to the garbage collector", opts.Finalizer)
	}
	if actuator == nil {
		return nil, errors.New("an actuator is required")
	}
	for _, owner := range opts.Owners {
		if _, err := mgr.GetClient().GroupVersionKindFor(owner); err != nil {
			return nil, fmt.Errorf("owner %T: %w", owner, err)
		}
	}
	if opts.WaitPeriod < 0 || opts.SyncPeriod < 0 || opts.Workers < 0 {
		return nil, errors.New("the wait period, the sync period and the number of workers must not be negative")
	}
	opts.ErrorCondition = cmp.Or(opts.ErrorCondition, DefaultErrorCondition)
	if problems := validation.IsQualifiedName(opts.ErrorCondition); len(problems) > 0 {
		return nil, fmt.Errorf("error condition %q: %s", opts.ErrorCondition, strings.Join(problems, "; "))
	}
	host, _ := os.Hostname() // It only names the sender of Events.
	opts.WaitPeriod = cmp.Or(opts.WaitPeriod, 10*time.Second)
	return &Reconciler[T]{
		mgr: mgr, example: example, kind: kind, actuator: actuator, opts: opts,
		status: NewStatusPatcher(mgr.GetClient(), mgr.GetAPIReader()),
		owners: NewOwnerResolver(mgr.GetClient(), mgr.GetAPIReader()),

		ownWrites: ownWrites{writes: cache.NewExpiring()}, failures: cache.NewExpiring(),
		hasErrorCondition: !opts.DisableErrorReports && mayHaveErrorCondition(example, kind), host: cmp.Or(host, "unknown"),
	}, nil
}

// Builder returns a controller builder that watches the objects, and their owners for a pause. Add
// any watches of your own, then complete it with the Reconciler, guarded if it is on a shard.Member.
// Its WithOptions replaces Options.Workers. Predicates in opts replace the one that drops the Reconciler's own writes.
func (r *Reconciler[T]) Builder(opts ...builder.ForOption) *builder.Builder {
	opts = append([]builder.ForOption{builder.WithPredicates(predicate.Funcs{UpdateFunc: r.ownWrites.needsPass})}, opts...)
	b := builder.ControllerManagedBy(r.mgr).For(r.blank(), opts...).WatchesRawSource(source.Func(r.ownWrites.setQueue)).
		WithOptions(controller.Options{MaxConcurrentReconciles: r.opts.Workers})
	for _, owner := range r.opts.Owners {
		b = b.Watches(owner, onPauseChange(r.mgr, r.example, r.kind))
	}
	return b
}

func (r *Reconciler[T]) blank() T { return deepCopy(r.example) }

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	obj := r.blank()
	if err := r.mgr.GetClient().Get(ctx, req.NamespacedName, obj); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if r.ownWrites.replaced(obj) {
		live := r.blank()
		if err := r.mgr.GetAPIReader().Get(ctx, req.NamespacedName, live); err != nil || live.GetUID() != obj.GetUID() {
			return reconcile.Result{}, notfound.Ignore(err, req.Name)
		}
		obj = live
	}
	if obj.GetDeletionTimestamp() != nil && !r.finalizes(obj) {
		return reconcile.Result{}, nil
	}
	unlock, locked := r.tryLock(obj)
	if !locked {
		// Waiting here would keep the worker from other keys.
		return reconcile.Result{RequeueAfter: wait.Jitter(busyPeriod, 4)}, nil
	}
	defer unlock()

	if obj.GetDeletionTimestamp() != nil {
		// The cached object may be long gone, and Delete would then remove what a new object of that name has made.
		live := r.blank()
		if err := r.mgr.GetAPIReader().Get(ctx, req.NamespacedName, live); err != nil || !r.finalizes(live) {
			return reconcile.Result{}, notfound.Ignore(err, req.Name)
		}
		if live.GetUID() != obj.GetUID() {
			// The new object may have another SerializeBy key.
			return reconcile.Result{RequeueAfter: wait.Jitter(busyPeriod, 4)}, nil
		}
		obj = live
	}
	return r.drive(ctx, obj)
}

func (r *Reconciler[T]) finalizes(obj T) bool {
	return obj.GetDeletionTimestamp() != nil && controllerutil.ContainsFinalizer(obj, r.opts.Finalizer)
}

func (r *Reconciler[T]) tryLock(obj T) (unlock func(), locked bool) {
	var key string
	if r.opts.SerializeBy != nil {
		key = r.opts.SerializeBy(obj)
	}
	if key == "" {
		return func() {}, true
	}
	_, taken := r.busyKeys.LoadOrStore(key, true)
	return func() { r.busyKeys.Delete(key) }, !taken
}

func (r *Reconciler[T]) drive(ctx context.Context, obj T) (reconcile.Result, error) {
	deleting := obj.GetDeletionTimestamp() != nil
	paused, err := r.owners.paused(ctx, obj, r.opts.Owners)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !paused && !deleting && r.opts.Finalizer != "" && !r.opts.NeverAddFinalizer &&
		!controllerutil.ContainsFinalizer(obj, r.opts.Finalizer) {
		err := r.ownWrites.record(obj, func() error { return r.patchFinalizers(ctx, obj, controllerutil.AddFinalizer) })
		if apierrors.IsConflict(err) || notfound.Object(err, obj.GetName()) {
			return reconcile.Result{RequeueAfter: wait.Jitter(busyPeriod, 4)}, nil
		} else if err != nil {
			return reconcile.Result{}, fmt.Errorf("adding the finalizer: %w", err)
		}
	}

	before := deepCopy(obj)
	result, err := r.act(ctx, obj, paused)
	result.Waiting = result.Waiting || deleting || paused
	// Status is saved before the finalizer is removed. Afterwards the object may be gone, or its status another
	// controller's.
	statusErr := notfound.Ignore(r.saveStatus(ctx, before, obj, result.Waiting), before.GetName())
	if err != nil && !r.opts.DisableErrorReports {
		r.reportError(ctx, before, obj, err, statusErr)
	} else if err == nil && statusErr == nil && !paused {
		statusErr = r.clearError(ctx, obj)
	}
	if err == nil && deleting && result.Release {
		// A status that cannot be saved must not block the deletion for ever.
		return reconcile.Result{}, join(r.release(ctx, before), statusErr)
	}
	next := r.requeueAfter(result.Result)
	if err == nil && next > 0 && errors.Is(statusErr, ErrStatusUnsupported) {
		// Returned as a terminal error, it would cancel the requeue, and a waiting deletion would never end.
		log.FromContext(ctx).Error(statusErr, "Could not save status")
		statusErr = nil
	}
	if err := join(err, statusErr); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: next}, nil
}

// saveStatus lets its write bring another pass only if the actuator may go on from what it stored:
// it is waiting, or has changed more than its report of what it observed.
func (r *Reconciler[T]) saveStatus(ctx context.Context, before, obj T, waiting bool) error {
	save := func() error { return r.status.Patch(ctx, before, obj) }
	if waiting || !onlyReportChanged(before, obj, r.kind) {
		return save()
	}
	return r.ownWrites.record(obj, save)
}

// requeueAfter returns the time until the next reconcile, or zero for never.
func (r *Reconciler[T]) requeueAfter(result Result) time.Duration {
	switch {
	case result.RequeueAfter > 0:
		return result.RequeueAfter
	case result.Waiting:
		return wait.Jitter(r.opts.WaitPeriod, 0.1)
	default:
		return wait.Jitter(r.opts.SyncPeriod, 0.1)
	}
}

func (r *Reconciler[T]) act(ctx context.Context, obj T, paused bool) (DeleteResult, error) {
	observer, observes := r.actuator.(PauseObserver[T])
	switch {
	case paused && observes:
		return observer.Paused(ctx, obj)
	case paused:
		return DeleteResult{}, nil
	case obj.GetDeletionTimestamp() != nil:
		return r.actuator.Delete(ctx, obj)
	default:
		result, err := r.actuator.Reconcile(ctx, obj)
		return DeleteResult{Result: result}, err
	}
}

// join combines the actuator's error with that of saving status. The result is terminal only if a retry could fix
// neither.
func join(err, statusErr error) error {
	if statusErr == nil {
		return err
	}
	statusErr = fmt.Errorf("saving status: %w", statusErr)
	statusIsFinal := errors.Is(statusErr, ErrStatusUnsupported)
	switch {
	case err == nil && statusIsFinal:
		return reconcile.TerminalError(statusErr)
	case errors.Is(err, reconcile.TerminalError(nil)) && !statusIsFinal:
		return errors.Join(retriable{err}, statusErr)
	default:
		return errors.Join(err, statusErr)
	}
}

// retriable hides that an error is terminal, so that it is retried. errors.Is still finds its cause.
type retriable struct{ error }

func (e retriable) Is(target error) bool {
	return !errors.Is(target, reconcile.TerminalError(nil)) && errors.Is(e.error, target)
}

// release removes the finalizer. It retries a conflict itself, because a requeue would run Delete again.
func (r *Reconciler[T]) release(ctx context.Context, obj T) error {
	uid, key := obj.GetUID(), client.ObjectKeyFromObject(obj)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		err := r.patchFinalizers(ctx, obj, controllerutil.RemoveFinalizer)
		if !apierrors.IsConflict(err) {
			return err
		}
		obj = r.blank()
		if readErr := r.mgr.GetAPIReader().Get(ctx, key, obj); readErr != nil || obj.GetUID() != uid {
			return readErr
		}
		return err
	})
	if notfound.Ignore(err, key.Name) != nil {
		return fmt.Errorf("removing the finalizer: %w", err)
	}
	return nil
}

// patchFinalizers writes under an optimistic lock, because the list is replaced whole.
func (r *Reconciler[T]) patchFinalizers(ctx context.Context, obj T, change func(client.Object, string) bool) error {
	before := deepCopy(obj)
	if !change(obj, r.opts.Finalizer) {
		return nil
	}
	return r.mgr.GetClient().Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
