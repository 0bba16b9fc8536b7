package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/webhook"
)

// stampBackoff lets a move go ahead unhindered: it takes up to three writes towards one goal. The
// longest wait is short because no member reconciles an object that lacks its stamps.
var stampBackoff = contest.Backoff{Free: 3, First: time.Second, Longest: 2 * time.Minute}

// writer patches objects, within the rate limit and with a back-off for each.
type writer struct {
	rules   stamp.Stamper
	objects *objects.Client
	// cached reads namespaces and the webhook's configuration.
	cached   client.Reader
	members  members
	contests *contest.Tracker
	pace     *pace
	// started is when the pipeline did.
	started time.Time
	recent  *recent
	writes  atomic.Int64
}

// write patches an object by a step. If the object waits for a drain and its partition has no holder, write answers it.
func (w *writer) write(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	if obj.Carries(step.Meta) {
		if !step.Draining || !w.members.Unheld(ctx, obj) {
			return nil
		}
		w.rules.Members.Release(step.Meta.Labels)
	}
	if err := w.checkBackoff(ctx, obj, goal, step); err != nil {
		return err
	}
	if err := w.pace.wait(ctx, w.isUrgent(obj, goal)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	if err := w.confirmNewOwners(ctx, obj, goal, step); err != nil {
		return err
	}
	if err := w.members.Confirm(ctx, obj, goal, step); err != nil {
		return err
	}
	stored, err := w.objects.Stamp(ctx, obj, step)
	if err != nil {
		w.recent.forget(obj.ID())
		return w.explain(ctx, obj, step, err)
	}
	w.recent.update(stored)
	w.writes.Add(1)
	metrics.BackfillWrites.WithLabelValues(w.rules.Ring.Name).Inc()
	w.contests.Record(stampWrite(obj, goal))
	if !tookEffect(obj, stored, step.Meta) {
		return errNoEffect
	}
	return nil
}

// isUrgent tells the writes that someone is waiting for from a bulk of old objects. Those are of new objects, of
// deletions, and of moves that have begun, during which nobody works on the object.
func (w *writer) isUrgent(obj *stamp.Object, goal stamp.Goal) bool {
	_, isPlaced := w.rules.PlaceOf(obj.Labels)
	isMoving := obj.Labels[w.rules.DrainLabel] != "" || (isPlaced && goal.Owner != nil && goal.Owner.Moving)
	return isMoving || obj.Deleting() || obj.CreationTimestamp.After(w.started)
}

// explain returns the error of a write that has failed, with what else is known of its cause.
func (w *writer) explain(ctx context.Context, obj *stamp.Object, step stamp.Step, err error) error {
	_, onStatus := errors.AsType[objects.ConditionError](err)
	switch {
	case objects.IsRefusal(err) && step.Optional && w.outsideWebhook(ctx, obj):
		return errOutOfReach
	case apierrors.IsForbidden(err) && !onStatus &&
		slices.Contains(obj.Differences(step.Meta), "metadata.ownerReferences"):
		return fmt.Errorf("%w; on some clusters, changing an owner also takes the right to delete %s", err,
			obj.Resource.GroupResource())
	default:
		return err
	}
}

// outsideWebhook reports whether a term that was added to the webhook's namespaceSelector leaves out an object of the
// Ring.
func (w *writer) outsideWebhook(ctx context.Context, obj *stamp.Object) bool {
	config, namespace, name := &admissionregistrationv1.MutatingWebhookConfiguration{}, namespaceMetadata(), obj.Namespace
	if obj.Resource.IsNamespace() {
		name = obj.Name
	}
	if name == "" || w.cached.Get(ctx, client.ObjectKey{
		Name: webhook.ConfigurationName(w.rules.Ring.Name),
	}, config) != nil ||
		w.cached.Get(ctx, client.ObjectKey{Name: name}, namespace) != nil ||
		!w.rules.NamespaceInScope(name, namespace.Labels) {
		return false
	}
	return slices.ContainsFunc(config.Webhooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
		selector, err := metav1.LabelSelectorAsSelector(hook.NamespaceSelector)
		return hook.Name == webhook.StampName(obj.Resource) && err == nil && !selector.Matches(labels.Set(namespace.Labels))
	})
}

// confirmNewOwners reads each new owner once more, after any wait for the rate limit. A reference to one that has
// since been deleted would make the garbage collector delete the dependent.
func (w *writer) confirmNewOwners(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	for _, claim := range goal.Referents(obj, step) {
		owner, err := get(ctx, w.objects, claim.ID)
		if err != nil {
			return err
		}
		if owner == nil || owner.UID != claim.UID || owner.Deleting() {
			return apierrors.NewConflict(obj.Resource.GroupResource(), obj.Name, errors.New("its owner has changed"))
		}
	}
	return nil
}

func stampWrite(obj *stamp.Object, goal stamp.Goal) contest.Write {
	return contest.Write{Object: obj.ID().String(), Goal: string(obj.UID) + goal.Summary()}
}

// checkBackoff returns a postponed error if the object's stamps may not be written yet.
func (w *writer) checkBackoff(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	write := stampWrite(obj, goal)
	wait, isContested := w.contests.Wait(write)
	state := progress.Queued
	if isContested {
		state = progress.Contested
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		fields := obj.Differences(step.Meta)
		w.contests.Report(write, contest.Contest{
			Field: strings.Join(fields, " and "), Writer: w.objects.OtherWriter(ctx, obj, fields[0]),
		})
	}
	if wait > 0 {
		return postponed{wait, state}
	}
	return nil
}

// tookEffect looks only at the fields that were patched. Admission is free to change the others.
func tookEffect(before, stored *stamp.Object, m stamp.Metadata) bool {
	patched := before.Differences(m)
	return !slices.ContainsFunc(stored.Differences(m), func(field string) bool { return slices.Contains(patched, field) })
}
