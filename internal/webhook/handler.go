// Package webhook stamps objects at admission, and describes the configuration that sends them here.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ringcache"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// maxRequestBytes allows for an update's two objects of up to 3 MiB each, which JSON can inflate.
	maxRequestBytes = 16 << 20
	// maxPooledBytes keeps a rare large request from pinning its buffer in the pool.
	maxPooledBytes = 1 << 20
	// ioTimeout is how long a client may take to send its request.
	ioTimeout = 5 * time.Second
	// waitTimeout covers all waiting for rules and owners, and leaves time to answer within timeoutSeconds.
	waitTimeout = time.Second
)

// RingCache finds a Ring's rules.
type RingCache interface {
	Await(ring string, uid types.UID, generation int64, deadline time.Time) *ringcache.Entry
}

// Handler answers the API server's admission requests.
type Handler struct {
	Rings RingCache
	// Get reads an owner. It returns nil if there is none.
	Get func(context.Context, stamp.ID) (*stamp.Object, error)
	// Reviews creates SubjectAccessReviews.
	Reviews client.Writer
	Log     logr.Logger
}

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// WithDeadlines limits the time to read a request and write its answer, so that a client that stalls cannot hold a
// connection. The HTTP server itself limits only the wait for the headers.
func WithDeadlines(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		now, deadlines := time.Now(), http.NewResponseController(w)
		_ = deadlines.SetReadDeadline(now.Add(ioTimeout)) // These calls fail only on a closed connection.
		_ = deadlines.SetWriteDeadline(now.Add(3 * ioTimeout))
		next.ServeHTTP(w, request)
	})
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	start := time.Now()
	buffer := buffers.Get().(*bytes.Buffer)
	defer func() {
		if buffer.Reset(); buffer.Cap() <= maxPooledBytes {
			buffers.Put(buffer)
		}
	}()
	review, status, err := readReview(w, request, buffer)
	if err != nil {
		http.Error(w, err.Error(), status)
		return
	}

	deadline := time.Now().Add(waitTimeout)
	to := parseRoute(request.URL.Path)
	entry := h.Rings.Await(to.ring, to.uid, to.generation, deadline)
	isProbe := review.resource == probeResource.GroupResource()
	fails := to.fails || isProbe || (to.uid == "" && entry != nil && entry.Rules.Ring.Spec.FailurePolicy == v1alpha1.FailurePolicyFail)

	answer := &admissionv1.AdmissionResponse{UID: review.uid, Allowed: true}
	switch {
	case fails && !entry.Covers(to.uid, to.generation):
		deny(answer, "not stamped: this replica of the server has not seen the current spec of Ring "+to.ring+"; try again")
	case !entry.Covers(to.uid, 0):
		answer.Warnings = []string{"signet: not stamped: this webhook configuration has no Ring"}
	case isProbe && len(entry.Problems) > 0:
		deny(answer, "this replica of the server cannot stamp: "+entry.Problems.ToAggregate().Error())
	case isProbe:
		answer.Patch = probeAnswer
	default:
		// Under failurePolicy Ignore, an older spec may be used, because the backfill corrects the stamps later.
		h.admit(answer, entry, review, deadline)
		metrics.AdmissionSeconds.WithLabelValues(to.ring).Observe(time.Since(start).Seconds())
	}
	if answer.Patch != nil {
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	// A write fails only if the API server has stopped waiting, and it then applies the failure policy.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: answer})
}

func deny(answer *admissionv1.AdmissionResponse, message string) {
	answer.Allowed, answer.Result = false, &metav1.Status{Code: http.StatusInternalServerError, Message: message}
}

func readReview(w http.ResponseWriter, request *http.Request, buffer *bytes.Buffer) (*review, int, error) {
	errTooLarge := func() error { return fmt.Errorf("a request may have at most %d bytes", maxRequestBytes) }
	if request.Method != http.MethodPost {
		return nil, http.StatusMethodNotAllowed, errors.New("an AdmissionReview must be sent with POST")
	}
	if request.ContentLength > maxRequestBytes {
		return nil, http.StatusRequestEntityTooLarge, errTooLarge()
	}
	if _, err := buffer.ReadFrom(http.MaxBytesReader(w, request.Body, maxRequestBytes)); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, http.StatusRequestEntityTooLarge, errTooLarge()
		}
		return nil, http.StatusBadRequest, fmt.Errorf("reading the request: %w", err)
	}
	review, err := parseReview(buffer.Bytes())
	return review, http.StatusBadRequest, err
}

// admit fills in the answer for an object. Under failurePolicy Ignore it never denies, not even after a panic.
func (h *Handler) admit(answer *admissionv1.AdmissionResponse, entry *ringcache.Entry, review *review, deadline time.Time) {
	ring := entry.Rules.Ring
	result, err := h.decide(answer, entry, review, deadline)
	if err != nil {
		result, answer.Warnings = outcomeError, []string{"not stamped: " + err.Error()}
		if ring.Spec.FailurePolicy == v1alpha1.FailurePolicyFail {
			deny(answer, "not stamped: "+err.Error())
		}
	}
	for i, warning := range answer.Warnings {
		answer.Warnings[i] = "signet: Ring " + ring.Name + ": " + warning
	}
	operation := "other" // A caller must not be able to create metric series.
	if review.operation == admissionv1.Create || review.operation == admissionv1.Update {
		operation = string(review.operation)
	}
	metrics.Admissions.WithLabelValues(ring.Name, operation, string(result)).Inc()
}

type outcome string

const (
	outcomeStamped   outcome = "stamped"
	outcomeUnchanged outcome = "unchanged"
	outcomeDeferred  outcome = "deferred" // The backfill has to finish the job.
	outcomeError     outcome = "error"
)

// decide puts the patch and the warnings for an object into the answer.
func (h *Handler) decide(answer *admissionv1.AdmissionResponse, entry *ringcache.Entry, review *review, deadline time.Time) (result outcome, err error) {
	rules := entry.Stamper()
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.New("internal error; see the server's log")
			h.Log.Error(fmt.Errorf("panic: %v", cause), "Admission failed", "ring", rules.Ring.Name, "stack", string(debug.Stack()))
		}
	}()
	if len(entry.Problems) > 0 {
		return result, errors.New("the Ring is not ready; see its Ready condition")
	}
	result = outcomeUnchanged
	res := rules.Resource(review.resource)
	if res == nil || res.Leaving || (review.operation != admissionv1.Create && review.operation != admissionv1.Update) {
		return result, nil
	}
	obj, err := review.object("object", res)
	if err != nil {
		return result, err
	}

	var stamped stamp.Metadata
	if review.operation == admissionv1.Update {
		old, err := review.object("oldObject", res)
		if err != nil {
			return result, err
		}
		stamped, answer.Warnings = rules.OnUpdate(old, obj)
	} else {
		goal, err := rules.Goal(obj, rules.AdmissionOwners(h.getter(deadline)))
		if err != nil {
			h.Log.V(1).Info("Leaving an owner to the backfill", "ring", rules.Ring.Name, "reason", err)
		}
		if err != nil || (goal.InScope && !goal.Placed) {
			result = outcomeDeferred
		}
		if failed := len(goal.FailedExpressions); failed > 0 {
			metrics.ExpressionFailures.WithLabelValues(rules.Ring.Name).Add(float64(failed))
		}
		stamped, answer.Warnings = rules.OnCreate(obj, goal, review.user)
		if goal.InScope && res.IsJob() && !obj.Carries(stamped) && review.takesTemplateLabels(obj) {
			stamp.AddJobLabels(obj, &stamped)
		}
	}
	if rules.InheritsCreator(obj, stamped, h.getter(deadline)) && h.requesterMay(review, "update", res, types.NamespacedName{}, deadline) {
		stamped.Annotations[v1alpha1.AnnotationCreatedBy] = obj.Annotations[v1alpha1.AnnotationCreatedBy]
	}
	// Some clusters refuse a change of ownerReferences from a user who may not delete the object. For such a user,
	// the backfill removes the reference later.
	if kept, changes := rules.WithoutKeptReference(obj, stamped); changes && h.requesterMay(review, "delete", res, obj.Key(), deadline) {
		stamped = kept
	}

	if answer.Patch, err = obj.JSONPatch(stamped); answer.Patch != nil && result == outcomeUnchanged {
		result = outcomeStamped
	}
	return result, err
}

// getter reads owners until the deadline. It ignores the request's context, so that a server that is shutting down
// still finishes its answers. It makes a context for each read, because most requests read nothing.
func (h *Handler) getter(deadline time.Time) stamp.Getter {
	return func(id stamp.ID) (*stamp.Object, error) {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		return h.Get(ctx, id)
	}
}

// requesterMay reports whether the user who sent a request may use a verb on an object, or with an
// empty key on every object of the resource. It is false if the API server does not answer in time.
func (h *Handler) requesterMay(review *review, verb string, res *stamp.Resource, key types.NamespacedName, deadline time.Time) bool {
	question := &authorizationv1.SubjectAccessReview{}
	// A UserInfo has the same JSON fields as this spec, apart from the user's name.
	if json.Unmarshal(review.userInfo(), &question.Spec) != nil {
		return false
	}
	question.Spec.User = review.user
	question.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: verb, Group: res.Group, Resource: res.Resource, Namespace: key.Namespace, Name: key.Name,
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if err := h.Reviews.Create(ctx, question); err != nil {
		h.Log.V(1).Info("Could not check a requester's rights", "reason", err.Error())
		return false
	}
	return question.Status.Allowed
}
