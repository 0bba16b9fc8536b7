package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// controllerGrace lets an object's own controller write a condition first, because many programs read only the first in
// the list. It is counted from a timestamp that is cut to whole seconds.
const controllerGrace = 4 * time.Second

// conditionBackoff is for a controller that keeps removing the condition. Without it, the two would trigger each other's
// writes for ever.
var conditionBackoff = contest.Backoff{Free: 2, First: time.Second, Longest: 30 * time.Minute}

// errUseEvents means that an object, as it now is, cannot have the condition without harm.
var errUseEvents = lifecycle.ErrStatusUnsupported

// ensureCondition gives an object its condition, after any other. It returns the resourceVersion at which the object has
// it, or else how long the write is postponed. refused is whether the API server refused the last write.
func (a *actuator) ensureCondition(ctx context.Context, obj *object, s state, refused bool) (version string, wait time.Duration, err error) {
	if target, err := a.objects.Target(ctx, a.resource); err != nil || target.Lossy || target.LacksStatus {
		return "", 0, cmp.Or(err, errUseEvents)
	}
	whole, err := a.objects.Whole(ctx, a.stampObject(obj))
	if err != nil {
		return "", 0, err
	}
	condition := a.condition(obj, s)
	at, count := objects.FindCondition(whole, condition.Type)
	if young := controllerGrace - time.Since(obj.CreationTimestamp.Time); count == 0 && a.controllerReports() && young > 0 && young <= 2*controllerGrace {
		return "", min(young, controllerGrace), nil
	}

	write := contest.Write{Object: a.key(obj).String(), Goal: fmt.Sprint(obj.UID, obj.Generation, s)}
	wait, contested := a.conditionContests.Wait(write)
	if at >= 0 && !comesTooEarly(whole, at) {
		a.conditionContests.NoWriteNeeded(write.Object)
	} else if contested && !refused {
		const field = "status.conditions"
		a.conditionContests.Report(write, contest.Contest{Field: field, Writer: contest.OtherWriter(whole.GetManagedFields(), objects.FieldManager, field)})
	}
	if wait > 0 {
		return "", wait, nil
	}
	if version, err = a.writeCondition(ctx, obj, whole, condition); apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || (err == nil && version != obj.ResourceVersion) {
		a.conditionContests.Record(write)
	}
	return version, 0, err
}

// comesTooEarly reports whether Signet's condition, at that index, is the first although the object has one of its own.
// Another Ring's does not count, or the two would keep overtaking each other.
func comesTooEarly(whole *unstructured.Unstructured, at int) bool {
	return at == 0 && slices.ContainsFunc(objects.ConditionTypes(whole), func(conditionType string) bool {
		return !strings.HasSuffix(conditionType, v1alpha1.ReconciledCondition(""))
	})
}

// controllerReports is false of the built-in kinds that usually have no condition. On those, a write that came seconds
// after the object's creation would only conflict with whoever edits it next.
func (a *actuator) controllerReports() bool {
	return a.resource.Group != "" || (a.resource.Kind != "Service" && !a.resource.IsNamespace())
}

// writeCondition stores nothing if the condition is as it should be.
func (a *actuator) writeCondition(ctx context.Context, obj *object, whole *unstructured.Unstructured, condition metav1.Condition) (version string, err error) {
	switch found, err := a.trial.judge(ctx, whole, condition); {
	case err != nil:
		return "", err
	case found == atomicList:
		return "", cmp.Or(a.removeCondition(ctx, obj), errUseEvents)
	case found != merged:
		return "", errUseEvents
	}
	if _, err := a.status.SetCondition(ctx, whole, condition); err != nil {
		return "", err
	}
	if at, _ := objects.FindCondition(whole, condition.Type); comesTooEarly(whole, at) {
		written := a.stampObject(obj)
		written.ResourceVersion = whole.GetResourceVersion()
		return a.objects.MoveFirstConditionLast(ctx, written)
	}
	return whole.GetResourceVersion(), nil
}

// removeCondition removes a condition from an object that is to get Events instead.
func (a *actuator) removeCondition(ctx context.Context, obj *object) error {
	_, err := a.objects.RemoveCondition(ctx, a.stampObject(obj), v1alpha1.ReconciledCondition(a.rules.Ring.Name), true)
	if held, isHeld := errors.AsType[objects.HeldError](err); isHeld {
		return fmt.Errorf("its operator's apply of status.conditions may conflict with Signet, which cannot give the list up because %w. %s", held, held.WayOn)
	}
	if apierrors.IsForbidden(err) {
		ctrl.LoggerFrom(ctx).Error(nil, "Could not take an outdated condition off", "reason", objects.Describe(err))
		return nil
	}
	return err
}

func (a *actuator) condition(obj *object, s state) metav1.Condition {
	status := metav1.ConditionFalse
	if s.reason == v1alpha1.ReasonStamped {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{
		Type: v1alpha1.ReconciledCondition(a.rules.Ring.Name), Status: status,
		Reason: s.reason, Message: s.message, ObservedGeneration: obj.Generation,
	}
}
