package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const (
	// ownerGrace delays the report of a missing owner, which is often later in the same apply.
	ownerGrace     = 2 * time.Second
	namesInMessage = 5
)

// actuator reconciles and finalizes the objects of one resource.
type actuator struct {
	*ring
	resource *stamp.Resource
	status   *lifecycle.StatusPatcher
	owners   *lifecycle.OwnerResolver
	trial    *trial
	// queue is the controller's work queue; nil until the controller has started.
	queue atomic.Pointer[queue]
}

func newActuator(r *ring, res *stamp.Resource) *actuator {
	c, live := r.member.GetClient(), r.member.GetAPIReader()
	return &actuator{
		ring: r, resource: res, owners: lifecycle.NewOwnerResolver(c, live),
		// Without the lock, a condition could land on an object that has just left the Ring.
		status: lifecycle.NewStatusPatcher(c, live).WithOptimisticLock(),
		trial:  &trial{dryRun: lifecycle.NewStatusPatcher(client.NewDryRunClient(c), live).WithOptimisticLock()},
	}
}

func (a *actuator) key(obj *object) stamp.ID { return a.stampObject(obj).ID() }

func (a *actuator) stampObject(obj *object) *stamp.Object {
	return &stamp.Object{Resource: a.resource, ObjectMeta: obj.ObjectMeta}
}

// enqueue may be called only for an object that has been reconciled, since the queue exists by then.
func (a *actuator) enqueue(name client.ObjectKey) {
	(*a.queue.Load()).Add(ctrl.Request{NamespacedName: name})
}

func (a *actuator) Reconcile(ctx context.Context, obj *object) (lifecycle.Result, error) {
	missing, unowned, err := a.checkOwner(ctx, obj)
	if err != nil {
		return lifecycle.Result{}, err
	}
	if missing != "" {
		if young := ownerGrace - time.Since(obj.CreationTimestamp.Time); young > 0 && young <= ownerGrace {
			return lifecycle.Result{RequeueAfter: young}, nil
		}
		return a.report(ctx, obj, state{v1alpha1.ReasonOwnerNotFound, missing})
	}
	place, _ := a.rules.PlaceOf(obj.Labels)
	message := fmt.Sprintf("In partition %d", place.Partition)
	if len(a.resource.Dependents) > 0 {
		names, err := a.dependentNames(ctx, obj)
		if err != nil {
			return lifecycle.Result{}, err
		}
		message += ", with " + enumerate(names)
	}
	if unowned != "" {
		message += ". " + unowned
	}
	return a.report(ctx, obj, state{v1alpha1.ReasonStamped, message})
}

// Paused deletes no dependents, but still releases a deleted owner that has none left or has timed out.
func (a *actuator) Paused(ctx context.Context, obj *object) (lifecycle.DeleteResult, error) {
	if obj.DeletionTimestamp != nil {
		return a.finalize(ctx, obj, true)
	}
	result, err := a.report(ctx, obj, state{v1alpha1.ReasonPaused, pausedMessage(obj)})
	return lifecycle.DeleteResult{Result: result}, err
}

func pausedMessage(obj *object) string {
	if lifecycle.IsPaused(obj) {
		return "Held by the label " + v1alpha1.LabelPaused
	}
	return "Held by the label " + v1alpha1.LabelPaused + " on its owner"
}

// checkOwner returns a message if the owner that an object names is missing, or another if that owner exists and the
// object has no reference to it. Both are empty for an object that has its owner, or needs none.
func (a *actuator) checkOwner(ctx context.Context, obj *object) (missing, unowned string, err error) {
	for _, owner := range a.cached(a.resource.Owners) {
		if err := a.owners.Get(ctx, obj, emptyObject(owner.GroupVersionKind())); !errors.Is(err, lifecycle.ErrOwnerNotFound) {
			a.unreferenced.Forget(a.key(obj))
			return "", "", err
		}
	}
	whole := a.stampObject(obj)
	if a.resource.NamesOwners() {
		// The cache has no annotations or bodies, which the expression and the keep marks may need.
		if whole, err = a.objects.Get(ctx, whole.ID()); whole == nil {
			return "", "", err
		}
	}
	claims := a.rules.Claims(whole)
	if len(claims) > 0 && claims[0].Withheld != "" && claims[0].UID == "" {
		return "", "It will not be deleted with the owner that it names, because " + claims[0].Withheld, nil // It does not matter whether that owner exists.
	}
	for _, claim := range claims {
		if !claim.ByName || claim.Illegal != "" || !slices.Contains(a.resources, claim.Resource) {
			continue
		}
		a.reported.Set(a.key(obj), a.lastReport(obj)) // prune finds the index entry only through this record.
		a.unreferenced.Add(a.key(obj), claim.ID)
		// The client asks the API server for an owner in another partition, to which the object has yet to move.
		owner := emptyObject(claim.Resource.GroupVersionKind())
		if err := a.member.GetClient().Get(ctx, claim.NamespacedName, owner); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", "", err
		}
		if why := a.rules.WhyNoReference(whole, claim, owner.UID); why != "" {
			return "", fmt.Sprintf("It will not be deleted with %s, because %s", claim, why), nil
		}
		if owner.DeletionTimestamp == nil {
			return "", "", nil // The backfill is about to add the reference.
		}
	}
	if len(claims) > 0 && len(a.resource.Cycle) > 0 {
		rules := stamp.Stamper{Rules: a.rules}
		goal, err := rules.Goal(whole, rules.ReadOwners(func(id stamp.ID) (*stamp.Object, error) { return a.objects.Get(ctx, id) }))
		if err != nil {
			return "", "", err
		}
		if goal.CutFrom != nil {
			return "", fmt.Sprintf("It will not be deleted with %s, because its owners form a cycle", goal.CutFrom), nil
		}
	}
	switch {
	case len(claims) == 0:
		return "", "", nil
	case claims[0].Illegal != "":
		return fmt.Sprintf("It cannot be owned by %s: %s", claims[0], claims[0].Illegal), "", nil
	default:
		return fmt.Sprintf("Its owner %s does not exist, or is being deleted", claims[0]), "", nil
	}
}

// dependentNames reads the cache, which has them because they share their owner's partition.
func (a *actuator) dependentNames(ctx context.Context, owner *object) ([]string, error) {
	var names []string
	for _, res := range a.cached(a.resource.Dependents) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(res.GroupVersion().WithKind(res.Kind + "List"))
		err := a.member.GetCache().List(ctx, list, client.InNamespace(owner.Namespace),
			client.MatchingFields{ownerIndex: string(owner.UID)}, client.UnsafeDisableDeepCopy)
		if err != nil {
			return nil, err
		}
		for _, dependent := range list.Items {
			// A dependent in another owner's partition is cached only by chance, so it is never counted.
			if dependent.Labels[a.rules.PartitionLabel] == owner.Labels[a.rules.PartitionLabel] {
				names = append(names, res.Kind+"/"+dependent.Name)
			}
		}
	}
	return names, nil
}

// enumerate counts dependents and names the first few, so that a message stays small.
func enumerate(names []string) string {
	slices.Sort(names)
	if len(names) == 0 {
		return "0 dependents"
	}
	return text.Count(len(names), "dependent") + ": " + text.Enumerate(names, namesInMessage)
}
