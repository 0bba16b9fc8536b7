package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// controllerGrace lets an object's own controller write a condition first, because many programs read only the first in
// the list. It is counted from a timestamp that is cut to whole seconds.
const controllerGrace = 4 * time.Second

// conditionBackoff is for a controller that keeps removing the condition. Without it, the two would trigger each
// other's writes for ever.
var conditionBackoff = contest.Backoff{Free: 2, First: time.Second, Longest: 30 * time.Minute}

// errUseEvents means that an object, as it now is, cannot have the condition without harm.
var errUseEvents = lifecycle.ErrStatusUnsupported

// conditionWriter keeps the Reconciled condition on the objects of one resource.
type conditionWriter struct {
	ring     string
	objects  *objects.Client
	status   *lifecycle.StatusPatcher
	trial    *trial
	contests *contest.Tracker
}

// ensure gives an object its condition, after any other. It returns the resourceVersion at which the object has
// it, or else how long the write is postponed. refused is whether the API server refused the last write.
func (w *conditionWriter) ensure(
	ctx context.Context, obj *stamp.Object, s State, refused bool,
) (version string, wait time.Duration, err error) {
	if target, err := w.objects.Target(ctx, obj.Resource); err != nil || target.Lossy || target.LacksStatus {
		return "", 0, cmp.Or(err, errUseEvents)
	}
	whole, err := w.objects.Conditions(ctx, obj)
	if err != nil {
		return "", 0, err
	}
	condition := s.condition(w.ring, obj.Generation)
	at, count := objects.FindCondition(whole, condition.Type)
	if young := controllerGrace - time.Since(obj.CreationTimestamp.Time); count == 0 && controllerReports(obj.Resource) &&
		young > 0 && young <= 2*controllerGrace {
		return "", min(young, controllerGrace), nil
	}

	write := contest.Write{Object: obj.ID().String(), Goal: fmt.Sprint(obj.UID, obj.Generation, s)}
	wait, contested := w.contests.Wait(write)
	if at >= 0 && !comesTooEarly(whole, at) {
		w.contests.NoWriteNeeded(write.Object)
	} else if contested && !refused {
		const field = "status.conditions"
		w.contests.Report(write, contest.Contest{
			Field: field, Writer: contest.OtherWriter(whole.GetManagedFields(), objects.FieldManager, field),
		})
	}
	if wait > 0 {
		return "", wait, nil
	}
	version, err = w.write(ctx, obj, whole, condition)
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || (err == nil && version != obj.ResourceVersion) {
		w.contests.Record(write)
	}
	return version, 0, err
}

// write stores nothing if the condition is as it should be.
func (w *conditionWriter) write(
	ctx context.Context, obj *stamp.Object, whole *unstructured.Unstructured, condition metav1.Condition,
) (version string, err error) {
	switch found, err := w.trial.judge(ctx, whole, condition); {
	case err != nil:
		return "", err
	case found == atomicList:
		return "", cmp.Or(w.remove(ctx, obj), errUseEvents)
	case found != merged:
		return "", errUseEvents
	}
	if _, err := w.status.SetCondition(ctx, whole, condition); err != nil {
		return "", err
	}
	if at, _ := objects.FindCondition(whole, condition.Type); comesTooEarly(whole, at) {
		written := *obj
		written.ResourceVersion = whole.GetResourceVersion()
		return w.objects.MoveFirstConditionLast(ctx, &written)
	}
	return whole.GetResourceVersion(), nil
}

// remove removes a condition from an object that is to get Events instead.
func (w *conditionWriter) remove(ctx context.Context, obj *stamp.Object) error {
	_, err := w.objects.RemoveCondition(ctx, obj, v1alpha1.ReconciledCondition(w.ring), true)
	if held, isHeld := errors.AsType[objects.HeldError](err); isHeld {
		return fmt.Errorf(
			"its operator's apply of status.conditions may conflict with Signet, which cannot give the list up because %w. %s",
			held, held.WayOn,
		)
	}
	if apierrors.IsForbidden(err) {
		ctrl.LoggerFrom(ctx).Error(nil, "Could not take an outdated condition off", "reason", objects.Describe(err))
		return nil
	}
	return err
}
