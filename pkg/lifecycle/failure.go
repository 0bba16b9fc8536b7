package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/text"
)

// DefaultErrorCondition is the type of the condition that an object has while its actuator fails.
const DefaultErrorCondition = "ReconcileError"

const (
	// maxMessageBytes is the limit of an Event's note. A condition's is higher.
	maxMessageBytes = events.MaxNote
	// An error whose text keeps changing gets reportBurst reports, and then one in each reportInterval.
	reportBurst    = 3
	reportInterval = 30 * time.Second
	// repeatInterval is when an unchanged error is reported again, because Events expire.
	repeatInterval = 10 * time.Minute
	// failureMemory is longer than controller-runtime's longest back-off.
	failureMemory = 30 * time.Minute
	reportTimeout = 5 * time.Second
)

// failure is what has been reported of one generation of an object.
type failure struct {
	// limiter outlasts a success, so that an error that comes and goes cannot cause a loop of writes.
	limiter *rate.Limiter
	message string
	at      time.Time
	// inOwnCondition is whether the actuator has reported the failure itself.
	inOwnCondition bool
}

type objectGeneration struct {
	uid        types.UID
	generation int64
}

func generationOf(obj client.Object) objectGeneration {
	return objectGeneration{obj.GetUID(), obj.GetGeneration()}
}

// mayHaveErrorCondition is false for built-in kinds, whose conditions are Kubernetes' own, and for
// objects in which the condition could not be read back, and so never be removed.
func mayHaveErrorCondition(example client.Object, kind schema.GroupVersionKind) bool {
	_, builtIn := builtInExample(kind)
	_, untyped := example.(*unstructured.Unstructured)
	_, hasConditions := conditionsMergeKey(example)
	return !builtIn && (untyped || hasConditions)
}

// reportError leaves a trace of the actuator's error on obj, whose status has been saved unless statusErr says
// otherwise. It only logs what it cannot write, so that the pass ends as it would without a report.
func (r *Reconciler[T]) reportError(ctx context.Context, before, obj T, actErr, statusErr error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return // The manager is stopping, or the object has moved to another member.
	}
	// The error may be the pass's own timeout.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	action, message := "Reconcile", actErr.Error()
	if before.GetDeletionTimestamp() != nil {
		action = "Delete"
	}
	message = text.Truncate(message, maxMessageBytes)

	last := &failure{limiter: rate.NewLimiter(rate.Every(reportInterval), reportBurst)}
	if known, ok := r.failures.Get(generationOf(before)); ok {
		last = known.(*failure)
	}
	r.failures.Set(generationOf(before), last, failureMemory)
	last.inOwnCondition = last.inOwnCondition || (statusErr == nil && r.actuatorReports(before, obj, message))
	if (message == last.message && time.Since(last.at) < repeatInterval) || !last.limiter.Allow() {
		return
	}
	last.message, last.at = message, time.Now()

	var err error
	if last.inOwnCondition {
		err = r.removeErrorCondition(ctx, obj)
	} else if r.hasErrorCondition && statusErr == nil {
		err = r.ownWrites.record(obj, func() error {
			_, err := r.status.SetCondition(ctx, obj, metav1.Condition{
				Type: r.opts.ErrorCondition, Status: metav1.ConditionTrue, ObservedGeneration: before.GetGeneration(),
				Reason: action + "Failed", Message: message,
			})
			return err
		})
	}
	if err := errors.Join(err, r.sendWarning(ctx, before, action, message)); err != nil {
		log.FromContext(ctx).V(1).Info("Could not report the error on the object in every way", "reason", err.Error())
	}
}

// actuatorReports is whether the actuator has just set a condition to False, or has the message in one.
func (r *Reconciler[T]) actuatorReports(before, after T, message string) bool {
	now := r.conditions(after)
	changed := changedConditions(r.conditions(before), now)
	return slices.ContainsFunc(now, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		text, _ := fields["message"].(string)
		turnedFalse := fields["status"] == string(metav1.ConditionFalse) &&
			indexOfType(changed, conditionType(condition)) >= 0
		return conditionType(condition) != r.opts.ErrorCondition && (turnedFalse || strings.Contains(text, message))
	})
}

func (r *Reconciler[T]) conditions(obj T) []any {
	if !r.hasErrorCondition {
		return nil
	}
	fields, _ := statusOf(obj, r.kind) // Saving the status has reported an object that cannot be converted.
	return fields.conditions()
}

// clearError follows a success.
func (r *Reconciler[T]) clearError(ctx context.Context, obj T) error {
	if known, ok := r.failures.Get(generationOf(obj)); ok {
		last := known.(*failure)
		*last = failure{limiter: last.limiter}
	}
	return r.removeErrorCondition(ctx, obj)
}

func (r *Reconciler[T]) removeErrorCondition(ctx context.Context, obj T) error {
	at := indexOfType(r.conditions(obj), r.opts.ErrorCondition)
	if at < 0 {
		return nil
	}
	before, err := r.status.fullObject(ctx, r.kind, obj)
	if err != nil {
		return err
	}
	after := before.DeepCopy()
	fields := unstructuredStatus(after)
	fields[conditionsField] = slices.Delete(fields.conditions(), at, at+1)
	return notfound.Ignore(r.ownWrites.record(after, func() error { return r.status.Patch(ctx, before, after) }),
		obj.GetName())
}

func (r *Reconciler[T]) sendWarning(ctx context.Context, obj T, action, message string) error {
	sender := events.Sender{
		Client:     r.mgr.GetClient(),
		NamePrefix: strings.ToLower(r.kind.Kind) + "-",
		Controller: cmp.Or(r.opts.Finalizer, v1alpha1.Domain+"/lifecycle"),
		Instance:   r.host,
	}
	return sender.Create(ctx, events.Event{
		Regarding: events.Reference(r.kind, obj),
		Warning:   true,
		Action:    action,
		Reason:    action + "Failed",
		Note:      message,
	})
}
