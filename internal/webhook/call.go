package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/stamp"
)

// call is one admission request for an object, and its answer.
type call struct {
	h        *Handler
	to       route
	review   *review
	entry    *ringcache.Entry
	rules    stamp.Stamper
	deadline time.Time
	answer   *admissionv1.AdmissionResponse
}

type outcome string

const (
	outcomeStamped   outcome = "stamped"
	outcomeUnchanged outcome = "unchanged"
	outcomeDeferred  outcome = "deferred" // The backfill has to finish the job.
	outcomeError     outcome = "error"
)

var operations = []admissionv1.Operation{admissionv1.Create, admissionv1.Update, admissionv1.Delete}

// admit fills in the answer. Under failurePolicy Ignore it never denies a create or an update, not even after a panic.
func (c *call) admit() {
	result, err := c.decide()
	if err != nil {
		result, c.answer.Warnings = outcomeError, []string{"not stamped: " + err.Error()}
		if c.to.fails {
			deny(c.answer, "not stamped: "+err.Error())
		}
	}
	if result == outcomeUnchanged && c.answer.Patch != nil {
		result = outcomeStamped
	}
	for i, warning := range c.answer.Warnings {
		c.answer.Warnings[i] = "signet: Ring " + c.to.ring + ": " + warning
	}
	operation := "other" // A caller must not be able to create metric series.
	if slices.Contains(operations, c.review.operation) {
		operation = string(c.review.operation)
	}
	metrics.Admissions.WithLabelValues(c.to.ring, operation, string(result)).Inc()
}

func (c *call) decide() (_ outcome, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.New("internal error; see the server's log")
			c.h.Log.Error(fmt.Errorf("panic: %v", cause), "Admission failed", "ring", c.to.ring, "stack", string(debug.Stack()))
		}
	}()
	res, guards := c.rules.Resource(c.review.resource), c.to.prefix == GuardPrefix
	switch {
	case !slices.Contains(operations, c.review.operation):
		return outcomeUnchanged, nil
	case guards && res == nil:
		// A reference can be copied to an object of any resource.
		res = &stamp.Resource{Mapping: stamp.Mapping{GroupVersionResource: c.review.resource.WithVersion("")}}
	case guards:
	case len(c.entry.Problems) > 0:
		return outcomeError, errors.New("the Ring is not ready; see its Ready condition")
	case res == nil || res.Leaving:
		return outcomeUnchanged, nil
	}
	old, obj, err := c.review.objects(res)
	switch {
	case err != nil:
		return outcomeError, err
	case obj == nil:
		return c.rescue(old), nil
	case guards && old != nil && old.Deleting() && !stamp.ChangesCreator(old, obj):
		c.answer.Patch, err = c.review.yieldFinalizer(obj)
		return outcomeUnchanged, err
	}

	result := outcomeUnchanged
	var m stamp.Metadata
	switch {
	case guards:
		m, c.answer.Warnings = c.rules.Guard(old, obj, c.review.user, c.get)
	case old != nil:
		m, c.answer.Warnings = c.rules.OnUpdate(old, obj)
	default:
		m, result = c.stampNew(obj)
	}
	c.answer.Patch, err = obj.JSONPatch(c.byRequester(old, obj, m))
	if err == nil && len(m.Finalizers) > len(obj.Finalizers) && c.review.subresource == "" {
		c.answer.Patch = c.review.holdFinalizers(c.answer.Patch)
	}
	return result, err
}

func (c *call) stampNew(sent *stamp.Object) (m stamp.Metadata, result outcome) {
	obj := sent
	// No guard has looked at a reference that came with the label of another Ring, which may be gone.
	if len(sent.OwnerReferences) > 0 && sent.Resource.NamesOwners() {
		// Here an owner that cannot be read counts as gone, because the backfill gives the object a reference if it is not.
		m, c.answer.Warnings = c.rules.Guard(nil, sent, c.review.user, func(id stamp.ID) (*stamp.Object, error) {
			owner, _ := c.get(id)
			return owner, nil
		})
		obj = sent.With(m)
	}
	goal, err := c.rules.Goal(obj, c.rules.AdmissionOwners(c.get))
	if err != nil {
		c.h.Log.V(1).Info("Leaving an owner to the backfill", "ring", c.to.ring, "reason", err)
	}
	result = outcomeUnchanged
	if err != nil || (goal.InScope && !goal.Placed) {
		result = outcomeDeferred
	}
	if failed := len(goal.FailedExpressions); failed > 0 {
		metrics.ExpressionFailures.WithLabelValues(c.to.ring).Add(float64(failed))
	}
	m, warnings := c.rules.OnCreate(obj, goal, c.review.user)
	c.answer.Warnings = append(c.answer.Warnings, warnings...)
	if goal.InScope && sent.Resource.IsJob() && !sent.Carries(m) && c.review.takesTemplateLabels(sent) {
		stamp.AddJobLabels(sent, &m)
	}
	return m, result
}

// byRequester makes the changes to m that depend on the requester's rights.
func (c *call) byRequester(old, obj *stamp.Object, m stamp.Metadata) stamp.Metadata {
	if c.rules.InheritsCreator(obj, m, c.get) {
		if allowed, _ := c.requesterMay("update", obj.Resource, types.NamespacedName{}); allowed {
			m.Annotations[v1alpha1.AnnotationCreatedBy] = obj.Annotations[v1alpha1.AnnotationCreatedBy]
		}
	}
	// After a write of the status, the API server puts back what names the owner, but not always the references.
	if old == nil || c.review.subresource != "" {
		return m
	}
	// Some clusters refuse a change of ownerReferences from a user who may not delete the object. For such a user, the
	// backfill removes the reference, and until then rescue keeps the object. In doubt, a refusal is the lesser harm.
	if next, changes := c.rules.WithoutEndedReferences(old, obj, m); changes {
		if allowed, known := c.requesterMay("delete", obj.Resource, obj.Key()); allowed || !known {
			return next
		}
	}
	return m
}

// rescue refuses the garbage collector's deletion of an object whose references are out of date, and brings them up to
// date. The collector then decides again.
func (c *call) rescue(claimed *stamp.Object) outcome {
	res := claimed.Resource
	// The rules of a Ring with problems may lack an expression that it has.
	if c.rules.Resource(c.review.resource) == nil || (len(c.entry.Problems) > 0 && !res.NamesOwners()) ||
		slices.Contains(c.rules.ExcludedNamespaces, claimed.Namespace) {
		return outcomeUnchanged
	}
	_, needed, err := c.rules.Rescue(claimed, c.get)
	if err == nil && needed {
		err = c.correctReferences(claimed.ID())
	} else if err == nil {
		return outcomeUnchanged
	}
	result, message := outcomeStamped, "its ownerReferences were out of date; try again"
	if err != nil {
		result, message = outcomeError, "its ownerReferences may be out of date: "+objects.Describe(err)
	}
	c.answer.Allowed = false
	c.answer.Result = &metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: message}
	return result
}

// correctReferences reads the object itself, because nothing that a caller sends may be written with the server's
// rights.
func (c *call) correctReferences(id stamp.ID) error {
	obj, err := c.get(id)
	if obj == nil {
		return err
	}
	step, needed, err := c.rules.Rescue(obj, c.get)
	if !needed {
		return err
	}
	ctx, cancel := context.WithDeadline(context.Background(), c.deadline)
	defer cancel()
	_, err = c.h.Stamp(ctx, obj, step)
	return err
}

// get is a stamp.Getter. It ignores the request's context, so that a server that is shutting down
// still finishes its answers. It makes a context for each read, because most requests read nothing.
func (c *call) get(id stamp.ID) (*stamp.Object, error) {
	ctx, cancel := context.WithDeadline(context.Background(), c.deadline)
	defer cancel()
	return c.h.Get(ctx, id)
}

// requesterMay reports whether the user who sent the request may use a verb on an object, or with an
// empty key on every object of the resource. known is false if the API server does not answer in time.
func (c *call) requesterMay(verb string, res *stamp.Resource, key types.NamespacedName) (allowed, known bool) {
	question := &authorizationv1.SubjectAccessReview{}
	// A UserInfo has the same JSON fields as this spec, apart from the user's name.
	if json.Unmarshal(c.review.userInfo(), &question.Spec) != nil {
		return false, false
	}
	question.Spec.User = c.review.user
	question.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: verb, Group: res.Group, Resource: res.Resource, Namespace: key.Namespace, Name: key.Name,
	}
	ctx, cancel := context.WithDeadline(context.Background(), c.deadline)
	defer cancel()
	if err := c.h.Reviews.Create(ctx, question); err != nil {
		c.h.Log.V(1).Info("Could not check a requester's rights", "reason", err.Error())
		return false, false
	}
	return question.Status.Allowed, true
}
