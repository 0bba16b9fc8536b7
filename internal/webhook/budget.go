package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// largeBudget is the most bytes that the requests in flight may hold, with what is decoded of them.
	largeBudget = 48 << 20
	// smallReserve comes on top for requests of up to smallRequest, so that large ones cannot keep them out.
	smallReserve = 16 << 20
	smallRequest = 256 << 10
)

var errOverBudget = errors.New("signet: the request is over the webhook's memory budget")

// budget counts the bytes that requests hold. None waits for room, because a queue would only add to the API server's
// latency.
type budget struct{ used atomic.Int64 }

// reservation is one request's part of a budget.
type reservation struct {
	budget *budget
	held   int64
}

// add reserves more bytes. If there is no room, it frees the rest too, so that of several requests one can finish.
func (r *reservation) add(bytes int) error {
	needed, limit := r.held+int64(bytes), int64(largeBudget)
	if needed <= smallRequest {
		limit += smallReserve
	}
	for {
		used := r.budget.used.Load()
		if others := used - r.held; others+needed > limit {
			r.release()
			return fmt.Errorf("%w of %d MiB: it needs %d KiB, and other requests hold %d KiB", errOverBudget, limit>>20,
				needed>>10, others>>10)
		}
		if r.budget.used.CompareAndSwap(used, used+int64(bytes)) {
			r.held = needed
			return nil
		}
	}
}

func (r *reservation) release() {
	r.budget.used.Add(-r.held)
	r.held = 0
}

// bodyOf reserves a request's body before any of it is read. One of unknown length is reserved as it comes.
func (r *reservation) bodyOf(request *http.Request) (io.ReadCloser, error) {
	if request.ContentLength < 0 {
		return reservingBody{request.Body, r}, nil
	}
	return request.Body, r.add(int(request.ContentLength))
}

type reservingBody struct {
	io.ReadCloser
	memory *reservation
}

func (b reservingBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	// A buffer doubles when it is full.
	if err := b.memory.add(2 * n); err != nil {
		return 0, err
	}
	return n, err
}

// WithinBudget counts the bodies of another handler's requests against h's budget.
func (h *Handler) WithinBudget(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		memory := &reservation{budget: &h.budget}
		defer memory.release()
		// next would answer an error in the middle of a body with a denial, so the most that can come is reserved.
		length := request.ContentLength
		if length < 0 || length > maxRequestBytes {
			length = maxRequestBytes
		}
		if err := memory.add(int(length)); err != nil {
			refuse(w, request, err)
			return
		}
		next.ServeHTTP(w, request)
	})
}

// refuse answers with 503, to which the API server applies the failure policy. A denial would bypass Ignore. The
// reason is in a Status, because the API server passes on no other text of a 503.
func refuse(w http.ResponseWriter, request *http.Request, reason error) {
	status := apierrors.NewServiceUnavailable(reason.Error()).ErrStatus
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	body, _ := json.Marshal(status) // Strings and numbers always encode.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))

	// These calls fail only if the caller has gone.
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = w.Write(body)
	// Closing an HTTP/1.1 connection with the request unread would reset it, and the caller could miss the answer.
	if request.ProtoMajor == 1 {
		_ = control.Flush()
		_, _ = io.CopyN(io.Discard, request.Body, maxRequestBytes)
	}
}
