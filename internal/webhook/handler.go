// Package webhook stamps objects at admission, and describes the configuration that sends them here.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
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
	// Stamp patches a stored object.
	Stamp func(context.Context, *stamp.Object, stamp.Step) (*stamp.Object, error)
	// Reviews creates SubjectAccessReviews.
	Reviews client.Writer
	Log     logr.Logger

	budget budget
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
	to, entry := h.findRing(request.URL.Path, start.Add(waitTimeout))
	if entry == nil {
		w.Header().Set("Connection", "close") // Otherwise net/http would read the body.
		// The API server passes on the text of a 403, and not that of a 404.
		http.Error(w, "no Ring has that path, or this replica of the server has not seen the current spec",
			http.StatusForbidden)
		return
	}
	memory := &reservation{budget: &h.budget}
	defer memory.release()
	buffer := buffers.Get().(*bytes.Buffer)
	defer func() {
		buffer.Reset()
		if buffer.Cap() <= maxPooledBytes {
			buffers.Put(buffer)
		}
	}()
	review, status, err := readReview(w, request, buffer, memory)
	if err == nil {
		err = review.pickBodies(entry.Rules.Resource(review.resource), memory)
	}
	if errors.Is(err, errOverBudget) {
		metrics.AdmissionOverloads.WithLabelValues(to.ring).Inc()
		refuse(w, request, err)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), status)
		return
	}

	answer := &admissionv1.AdmissionResponse{UID: review.uid, Allowed: true}
	switch isProbe := to.prefix == StampPrefix && review.resource == probeResource.GroupResource(); {
	case to.fails && !entry.Covers(to.uid, to.generation):
		deny(answer, "not stamped: this replica of the server has not seen the current spec of Ring "+to.ring+"; try again")
	case isProbe && len(entry.Problems) > 0:
		deny(answer, "this replica of the server cannot stamp: "+entry.Problems.ToAggregate().Error())
	case isProbe:
		answer.Patch = probeAnswer
	default:
		// Under failurePolicy Ignore, an older spec may be used, because the backfill corrects the stamps later.
		call := call{
			h: h, to: to, review: review, entry: entry, rules: entry.Stamper(), deadline: start.Add(waitTimeout), answer: answer,
		}
		call.admit()
		metrics.AdmissionSeconds.WithLabelValues(to.ring).Observe(time.Since(start).Seconds())
	}
	if answer.Patch != nil {
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	// A write fails only if the API server has stopped waiting, and it then applies the failure policy.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: answer})
}

// findRing returns no entry unless the path has the UID of a Ring.
func (h *Handler) findRing(path string, deadline time.Time) (route, *ringcache.Entry) {
	to, complete := parseRoute(path)
	if !complete {
		return to, nil
	}
	if entry := h.Rings.Await(to.ring, to.uid, to.generation, deadline); entry.Covers(to.uid, 0) {
		return to, entry
	}
	return to, nil
}

func deny(answer *admissionv1.AdmissionResponse, message string) {
	answer.Allowed, answer.Result = false, &metav1.Status{Code: http.StatusInternalServerError, Message: message}
}

func readReview(
	w http.ResponseWriter, request *http.Request, buffer *bytes.Buffer, memory *reservation,
) (*review, int, error) {
	errTooLarge := func() error { return fmt.Errorf("a request may have at most %d bytes", maxRequestBytes) }
	if request.Method != http.MethodPost {
		return nil, http.StatusMethodNotAllowed, errors.New("an AdmissionReview must be sent with POST")
	}
	if request.ContentLength > maxRequestBytes {
		return nil, http.StatusRequestEntityTooLarge, errTooLarge()
	}
	body, err := memory.bodyOf(request)
	if err != nil {
		return nil, http.StatusServiceUnavailable, err
	}
	// A buffer that grew as it was filled would leave as much again in garbage.
	buffer.Grow(int(max(request.ContentLength, 0)) + bytes.MinRead)
	if _, err := buffer.ReadFrom(http.MaxBytesReader(w, body, maxRequestBytes)); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, http.StatusRequestEntityTooLarge, errTooLarge()
		}
		return nil, http.StatusBadRequest, fmt.Errorf("reading the request: %w", err)
	}
	review, err := parseReview(buffer.Bytes())
	return review, http.StatusBadRequest, err
}
