package builtin

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const (
	// newsPeriod is how long after its creation an object's being stamped is worth an Event. Otherwise
	// each handover would send one for every object.
	newsPeriod = time.Minute
	// maxNoteBytes is the Events API's limit.
	maxNoteBytes = 1024
)

// state is what there is to say about an object.
type state struct{ reason, message string }

// report keeps the object's condition, or sends an Event where it cannot have one.
func (a *actuator) report(ctx context.Context, obj *object, s state) (lifecycle.Result, error) {
	key := noteKey{a.resource, client.ObjectKeyFromObject(obj)}
	last := a.notes.get(key, obj.UID)
	next := last
	next.state, next.version, next.deleting = s.digest(), obj.ResourceVersion, obj.DeletionTimestamp != nil
	news := next.state != last.state

	conditionKept := false
	if !a.usesEvents.Load() {
		if !news && last.version == obj.ResourceVersion {
			return lifecycle.Result{}, nil
		}
		if wait := time.Until(last.quietUntil()); wait > 0 && !news {
			return lifecycle.Result{RequeueAfter: wait}, nil
		}
		changed, err := a.status.SetCondition(ctx, obj, a.condition(obj, s))
		switch {
		case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
			return lifecycle.Result{}, nil // The newer version is on its way.
		case errors.Is(err, lifecycle.ErrStatusUnsupported):
			a.usesEvents.Store(true)
			ctrl.LoggerFrom(ctx).V(1).Info("Using Events for this kind", "reason", err.Error())
		case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || (err != nil && next.deleting):
			// A schema or a webhook refuses the condition, perhaps only until the status has other fields.
			// A deletion is polled anyway, and must say what it waits for whatever the error.
			next.rewrote()
		case err != nil:
			return lifecycle.Result{}, err
		case changed && !news && obj.Generation == last.generation:
			next.rewrote() // Someone has wiped it.
			fallthrough
		default:
			conditionKept, next.version, next.generation = true, obj.ResourceVersion, obj.Generation
		}
	}

	routine := s.reason == v1alpha1.ReasonStamped && last.state == 0 && time.Since(obj.CreationTimestamp.Time) > newsPeriod
	if news && (next.deleting || (!conditionKept && !routine)) {
		a.emit(ctx, obj, s)
	}
	a.notes.put(key, next)
	return lifecycle.Result{}, nil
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

// emit creates an Event directly. client-go's recorder would fold it into an earlier one with the
// same reason, and keep the old message.
func (a *actuator) emit(ctx context.Context, obj *object, s state) {
	severity := corev1.EventTypeNormal
	if s.reason == v1alpha1.ReasonOwnerNotFound || s.reason == reasonDeletionTimedOut {
		severity = corev1.EventTypeWarning
	}
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: a.rules.Ring.Name + "-", Namespace: cmp.Or(obj.Namespace, metav1.NamespaceDefault)},
		EventTime:  metav1.NowMicro(),
		Regarding: corev1.ObjectReference{
			APIVersion: a.resource.GroupVersion().String(), Kind: a.resource.Kind, Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID,
		},
		ReportingController: a.rules.Ring.Name + "." + v1alpha1.Domain + "/builtin",
		ReportingInstance:   truncate(a.member.LeaseName(), 128),
		Action:              "Reconcile", Type: severity, Reason: s.reason, Note: truncate(s.message, maxNoteBytes),
	}
	// A namespace that is being deleted takes no more Events.
	if err := a.member.GetClient().Create(ctx, event); err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		ctrl.LoggerFrom(ctx).V(1).Info("Could not send an Event", "reason", err.Error())
	}
}

func truncate(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
