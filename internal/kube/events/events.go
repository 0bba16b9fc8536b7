// Package events sends every Event of Signet's. The libraries use it too, so it must not import the Ring's rules,
// which would bring CEL into an operator.
package events

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/text"
)

// ReasonDependentDeleted is that of the Event on an owner for each dependent that goes with it.
const ReasonDependentDeleted = "DependentDeleted"

// The Events API's limits, in bytes.
const (
	// MaxNote is the length at which a note is cut.
	MaxNote     = 1024
	maxInstance = 128
)

// timeout keeps a request that is never answered from holding up its sender for good.
const timeout = 30 * time.Second

// Event is something to say about an object.
type Event struct {
	Regarding    corev1.ObjectReference
	Related      *corev1.ObjectReference
	Warning      bool
	Reason, Note string
	// Action is what the sender was doing. The default is Reconcile.
	Action string
}

// Reference returns the reference by which an Event names an object.
func Reference(kind schema.GroupVersionKind, obj metav1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: kind.GroupVersion().String(),
		Kind:       kind.Kind,
		Namespace:  obj.GetNamespace(),
		Name:       obj.GetName(),
		UID:        obj.GetUID(),
	}
}

// Sender sends the Events of one controller.
type Sender struct {
	Client client.Writer
	// NamePrefix begins the name of each Event.
	NamePrefix string
	// Controller and Instance are each Event's reportingController and reportingInstance.
	Controller, Instance string
}

// ForRing returns the Sender of one of the server's controllers of a Ring.
func ForRing(c client.Writer, ring, controller, instance string) Sender {
	return Sender{
		Client:     c,
		NamePrefix: ring + "-",
		Controller: ring + "." + v1alpha1.Domain + "/" + controller,
		Instance:   instance,
	}
}

// Send is Create for a caller that has no use for the error, which it logs.
func (s Sender) Send(ctx context.Context, e Event) {
	err := s.Create(ctx, e)
	namespaceGoes := apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err)
	if err != nil && !namespaceGoes && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not send an Event", "reason", e.Reason, "note", e.Note)
	}
}

// Warn sends a warning about an object.
func (s Sender) Warn(ctx context.Context, kind schema.GroupVersionKind, obj metav1.Object, reason, note string) {
	s.Send(ctx, Event{Regarding: Reference(kind, obj), Warning: true, Reason: reason, Note: note})
}

// Create creates an Event directly. client-go's recorder would fold it into an earlier one with the same reason and
// keep the old message, or drop it in a burst.
func (s Sender) Create(ctx context.Context, e Event) error {
	// It goes unstructured, because an operator's scheme need not have Events.
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.object(e))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Client.Create(ctx, &unstructured.Unstructured{Object: fields})
}

func (s Sender) object(e Event) *eventsv1.Event {
	severity := corev1.EventTypeNormal
	if e.Warning {
		severity = corev1.EventTypeWarning
	}
	return &eventsv1.Event{
		TypeMeta: metav1.TypeMeta{APIVersion: eventsv1.SchemeGroupVersion.String(), Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: s.NamePrefix,
			Namespace:    cmp.Or(e.Regarding.Namespace, metav1.NamespaceDefault),
		},
		EventTime:           metav1.NowMicro(),
		ReportingController: s.Controller,
		ReportingInstance:   text.Truncate(s.Instance, maxInstance),
		Regarding:           e.Regarding,
		Related:             e.Related,
		Action:              cmp.Or(e.Action, "Reconcile"),
		Type:                severity,
		Reason:              e.Reason,
		Note:                text.Truncate(e.Note, MaxNote),
	}
}
