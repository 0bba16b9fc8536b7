package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/notfound"
	"github.com/signet-k8s/signet/internal/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// requestTimeout keeps a request that is never answered from taking a worker for good.
const requestTimeout = 30 * time.Second

func (r *runner) enqueue(k key) {
	r.progress.add(k)
	r.queue.Add(k)
}

// refreshDrains looks again at the objects that wait for their holder. Unlike the others that wait,
// they are in no queue.
func (r *runner) refreshDrains() {
	for _, k := range r.progress.drains() {
		r.queue.Add(k)
	}
}

// refresh reads an object anew and settles it.
func (r *runner) refresh(ctx context.Context, k key) {
	obj, err := r.get(ctx, k)
	switch {
	case err != nil:
		r.failed(ctx, k, err)
	case obj == nil:
		r.unreferenced.Forget(k)
		r.settled(k)
	default:
		r.settle(ctx, obj)
	}
}

// settle takes an object one step towards its goal, or hands it to whoever has to go first.
func (r *runner) settle(ctx context.Context, obj *stamp.Object) {
	k := keyOf(obj)
	goal, err := r.goal(ctx, obj, r.readOwners(ctx))
	if err != nil {
		r.failed(ctx, k, err)
		return
	}
	switch step := r.rules.Next(obj, goal); {
	case r.suspended && (!obj.Deleting() || (!goal.InScope && !obj.Resource.Leaving)):
		// No member looks after a resource that has left the spec, so its deletions end here.
		r.settled(k)
	case r.suspended || obj.Carries(step.Meta):
		r.take(ctx, obj, goal, step)
	case goal.Owner != nil && goal.Owner.Moving:
		// The owner's family pass will take it along, unless that has already listed the family.
		r.enqueue(ownerKey(*goal.Claim))
		r.progress.add(k)
		r.queue.AddRateLimited(k)
	case step.Moves && len(obj.Resource.Dependents) > 0 && !r.progress.isNewborn(k):
		r.progress.add(k)
		r.families.Add(obj.Namespace, k, obj)
	default:
		r.take(ctx, obj, goal, step)
	}
}

func (r *runner) goal(ctx context.Context, obj *stamp.Object, owners stamp.Owners) (stamp.Goal, error) {
	k := keyOf(obj)
	inScope, err := r.namespaceInScope(ctx, obj, r.client)
	// The cache may lack a namespace, or the label that the API server has already gone by.
	if err != nil || (!inScope && r.rules.HasStamps(obj)) {
		inScope, err = r.namespaceInScope(ctx, obj, r.live)
	}
	if err != nil || !inScope {
		r.unreferenced.Forget(k)
		return stamp.Goal{}, err
	}
	goal, err := r.rules.Goal(obj, func(claim stamp.Claim) (*stamp.Owner, error) {
		r.followOwner(obj, claim)
		return owners(claim)
	})
	if owner := goal.Owner; err == nil && (goal.Claim == nil || !goal.Claim.ByName ||
		(owner != nil && owner.InScope && !owner.Deleting && r.rules.WhyNoReference(obj, *goal.Claim, owner.UID) == "")) {
		r.unreferenced.Forget(k)
	}
	for _, path := range goal.FailedExpressions {
		ctrl.LoggerFrom(ctx).V(1).Info("An expression failed", "field", path, "object", k.String())
	}
	return goal, err
}

// followOwner has a dependent looked at again when the owner that it names comes or goes, unless that
// could change nothing.
func (r *runner) followOwner(obj *stamp.Object, claim stamp.Claim) {
	indifferent := claim.Withheld != "" && len(obj.Resource.Owners) == 1 && r.rules.Predictable(claim.Resource)
	if claim.ByName && !indifferent {
		r.unreferenced.Add(keyOf(obj), ownerKey(claim))
	}
}

func (r *runner) namespaceInScope(ctx context.Context, obj *stamp.Object, reader client.Reader) (bool, error) {
	if obj.Namespace == "" {
		return true, nil
	}
	namespace := namespaceMetadata()
	if r.rules.Ring.Spec.NamespaceSelector != nil && !obj.Resource.Leaving {
		if err := reader.Get(ctx, client.ObjectKey{Name: obj.Namespace}, namespace, client.UnsafeDisableDeepCopy); err != nil {
			return false, fmt.Errorf("reading its namespace: %w", err)
		}
	}
	return r.rules.NamespaceInScope(obj.Namespace, namespace.Labels), nil
}

func (r *runner) get(ctx context.Context, k key) (*stamp.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return r.objects.Get(ctx, k.resource, k.NamespacedName)
}

func (r *runner) readOwners(ctx context.Context) stamp.Owners {
	return r.rules.ReadOwners(func(res *stamp.Resource, name client.ObjectKey) (*stamp.Object, error) {
		return r.get(ctx, key{res, name})
	})
}

// take writes a step and records the outcome. It reports whether the object is then at rest.
func (r *runner) take(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) bool {
	return r.record(ctx, keyOf(obj), step, r.write(ctx, obj, goal, step))
}

func (r *runner) record(ctx context.Context, k key, step stamp.Step, err error) bool {
	switch put, isPostponed := errors.AsType[postponed](err); {
	case notfound.Object(err, k.Name):
		r.settled(k)
		return true
	case isPostponed:
		r.progress.postpone(k, put.contested)
		r.queue.AddAfter(k, put.wait)
		return put.contested // The other writer has won, and the rest of the family must not wait for that to change.
	case errors.Is(err, errNoEffect):
		r.enqueue(k) // No event follows a patch that changed nothing.
	case err != nil:
		r.failed(ctx, k, err)
	case step.Draining:
		r.queue.Forget(k)
		from, _ := r.rules.PlaceOf(step.Meta.Labels)
		// The object may have moved or gone since it was read, and no event would then end the wait.
		if r.progress.drain(k, from) {
			r.queue.Add(k)
		}
	default:
		r.settled(k)
		return true
	}
	return false
}

func (r *runner) write(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) (err error) {
	if obj.Carries(step.Meta) {
		if !step.Draining || !r.nobodyHolds(ctx) {
			return nil
		}
		step.Meta.Labels[r.rules.DrainLabel] = v1alpha1.DrainReleased
	}
	if err := r.awaitTurn(ctx, obj, goal, step); err != nil {
		return err
	}
	if err := r.pace.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	if err := r.confirmNewOwner(ctx, obj, goal, step); err != nil {
		return err
	}
	if err := r.confirmShardGone(ctx, obj, goal, step); err != nil {
		return err
	}
	// The labels go last: they are what finds the object again if this is cut short.
	if !goal.InScope && r.rules.Ring.Spec.Members.Type == v1alpha1.MembersBuiltin {
		if obj, err = r.objects.RemoveCondition(ctx, obj, v1alpha1.ReconciledCondition(r.rules.Ring.Name)); err != nil {
			return err
		}
	}
	stored, err := r.objects.Stamp(ctx, obj, step.Meta)
	if apierrors.IsForbidden(err) && obj.Labels[r.rules.OwnerLabel] != step.Meta.Labels[r.rules.OwnerLabel] {
		return fmt.Errorf("%w; on some clusters, changing an owner also takes the right to delete %s", err, obj.Resource.GroupResource())
	} else if err != nil {
		return err
	}
	r.writes.Add(1)
	metrics.BackfillWrites.WithLabelValues(r.rules.Ring.Name).Inc()
	r.contests.Record(stampWrite(obj, goal))
	if !tookEffect(obj, stored, step.Meta) {
		return errNoEffect
	}
	return nil
}

// confirmNewOwner reads an owner once more, after any wait for the pace. A reference to one that has
// since been deleted would make the garbage collector delete the dependent.
func (r *runner) confirmNewOwner(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	isNew := func(ref metav1.OwnerReference) bool {
		return !slices.ContainsFunc(obj.OwnerReferences, func(old metav1.OwnerReference) bool { return old.UID == ref.UID })
	}
	if !slices.ContainsFunc(step.Meta.OwnerReferences, isNew) {
		return nil
	}
	owner, err := r.get(ctx, ownerKey(*goal.Claim))
	if err == nil && (owner == nil || owner.UID != goal.Owner.UID || owner.Deleting()) {
		return apierrors.NewConflict(obj.Resource.GroupResource(), obj.Name, errors.New("its owner has changed"))
	}
	return err
}

// nobodyHolds reports whether a drain that has been requested can go ahead unanswered. A member that
// joins after this read sees the request before it starts any work.
func (r *runner) nobodyHolds(ctx context.Context) bool {
	return r.hasNoMembers(ctx, r.client) && r.hasNoMembers(ctx, r.live)
}

func (r *runner) hasNoMembers(ctx context.Context, reader client.Reader) bool {
	ring := &v1alpha1.Ring{}
	err := reader.Get(ctx, client.ObjectKeyFromObject(r.rules.Ring), ring, client.UnsafeDisableDeepCopy)
	return err == nil && ring.Spec.Members.Type != v1alpha1.MembersNamed && ring.Status.Epoch > 0 && len(ring.Status.Members) == 0
}

func (r *runner) settled(k key) {
	r.queue.Forget(k)
	r.progress.done(k)
	r.contests.Settle(k.String())
}

func (r *runner) failed(ctx context.Context, k key, err error) {
	if ctx.Err() != nil {
		return
	}
	if apierrors.IsConflict(err) {
		r.progress.add(k)
	} else if r.progress.fail(k, err) {
		ctrl.LoggerFrom(ctx).Error(nil, "Could not stamp an object; retrying", "object", k.String(), "reason", objects.Describe(err))
	}
	r.queue.AddRateLimited(k)
}
