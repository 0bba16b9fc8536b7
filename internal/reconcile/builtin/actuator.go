package builtin

import (
	"context"
	"fmt"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/report"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// ownerGrace delays the report of a missing owner, which is often later in the same apply.
const ownerGrace = 2 * time.Second

// actuator reconciles and finalizes the objects of one resource.
type actuator struct {
	rules     *stamp.Rules
	resource  *stamp.Resource
	relatives relatives
	reporter  *report.Reporter
	finalizer *finalizer
}

func (a *actuator) Reconcile(ctx context.Context, obj *object) (lifecycle.Result, error) {
	missing, unowned, err := a.relatives.checkOwner(ctx, obj)
	if err != nil {
		return lifecycle.Result{}, err
	}
	if missing != "" {
		if young := ownerGrace - time.Since(obj.CreationTimestamp.Time); young > 0 && young <= ownerGrace {
			return lifecycle.Result{RequeueAfter: young}, nil
		}
		return a.report(ctx, obj, report.State{Reason: v1alpha1.ReasonOwnerNotFound, Message: missing})
	}
	place, _ := a.rules.PlaceOf(obj.Labels)
	message := fmt.Sprintf("In partition %d", place.Partition)
	if len(a.resource.Dependents) > 0 {
		names, err := a.relatives.dependentNames(ctx, obj)
		if err != nil {
			return lifecycle.Result{}, err
		}
		message += ", with " + enumerate(names)
	}
	if unowned != "" {
		message += ". " + unowned
	}
	return a.report(ctx, obj, report.State{Reason: v1alpha1.ReasonStamped, Message: message})
}

func (a *actuator) Delete(ctx context.Context, obj *object) (lifecycle.DeleteResult, error) {
	return a.finalizer.finalize(ctx, obj, false)
}

// Paused deletes no dependents, but still releases a deleted owner that has none left or has timed out.
func (a *actuator) Paused(ctx context.Context, obj *object) (lifecycle.DeleteResult, error) {
	if obj.DeletionTimestamp != nil {
		return a.finalizer.finalize(ctx, obj, true)
	}
	result, err := a.report(ctx, obj, report.State{Reason: v1alpha1.ReasonPaused, Message: pausedMessage(obj)})
	return lifecycle.DeleteResult{Result: result}, err
}

func (a *actuator) report(ctx context.Context, obj *object, s report.State) (lifecycle.Result, error) {
	return a.reporter.Report(ctx, stampObject(a.resource, obj), s)
}
