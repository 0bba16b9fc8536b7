// Package events sends the server's Events.
package events

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

// ReasonDependentDeleted is that of the Event on an owner for each dependent that goes with it.
const ReasonDependentDeleted = "DependentDeleted"

// ReasonMoveTimedOut is that of the Event on an object that a move has stopped waiting for.
const ReasonMoveTimedOut = "MoveTimedOut"

// The Events API's limits, in bytes.
const (
	maxNote     = 1024
	maxInstance = 128
)

// Event is something to say about an object.
type Event struct {
	Regarding    corev1.ObjectReference
	Related      *corev1.ObjectReference
	Warning      bool
	Reason, Note string
}

// Reference returns the reference by which an Event names an object.
func Reference(res *stamp.Resource, obj *metav1.ObjectMeta) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: res.GroupVersion().String(), Kind: res.Kind, Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID}
}

// Sender is a controller of one Ring.
type Sender struct {
	Client                     client.Writer
	Ring, Controller, Instance string
}

// Send creates an Event directly. client-go's recorder would fold it into an earlier one with the same
// reason and keep the old message, or drop it in a burst.
func (s Sender) Send(ctx context.Context, e Event) {
	severity := corev1.EventTypeNormal
	if e.Warning {
		severity = corev1.EventTypeWarning
	}
	err := s.Client.Create(ctx, &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: s.Ring + "-", Namespace: cmp.Or(e.Regarding.Namespace, metav1.NamespaceDefault)},
		EventTime:  metav1.NowMicro(), Regarding: e.Regarding, Related: e.Related,
		ReportingController: s.Ring + "." + v1alpha1.Domain + "/" + s.Controller,
		ReportingInstance:   text.Truncate(s.Instance, maxInstance),
		Action:              "Reconcile", Type: severity, Reason: e.Reason, Note: text.Truncate(e.Note, maxNote),
	})
	// A namespace that is being deleted takes no more Events.
	if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not send an Event", "reason", e.Reason, "note", e.Note)
	}
}
