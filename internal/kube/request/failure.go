package request

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

var errWatchEnded = errors.New("the watch ended at once")

// Problem is what a member says on its Lease when it cannot serve. The zero value is no problem.
type Problem struct {
	// Sentence says what fails, and why.
	Sentence string
	// WithObjects is whether any holder of the same partitions would fail too.
	WithObjects bool
	// BlockedBy lists the reconciles that are the problem, if any are, as the Lease has them.
	BlockedBy string
}

// Failure is an unbroken run of failed requests of one sort.
type Failure struct {
	Problem
	// First is when the first request began, and Last is when the latest failed.
	First, Last time.Time
}

// Recorder records whether one sort of request keeps failing. The zero value is ready for use.
type Recorder struct {
	mu       sync.Mutex
	failure  Failure
	lastRead func(context.Context)
}

// Record takes the outcome of a request. action completes the sentence "Cannot ...".
func (r *Recorder) Record(action string, began time.Time, err error) {
	// An API server that restarts refuses connections, and then asks for a new list. Neither is the member's problem.
	if err == nil || utilnet.IsConnectionRefused(err) || NeedsList(err) {
		r.Clear()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure.Sentence == "" {
		r.failure.First = began
	}
	r.failure.Sentence, r.failure.Last = "Cannot "+action+": "+causeOf(err), time.Now()
	r.failure.WithObjects = Undecodable(err)
}

// Clear ends the current failure.
func (r *Recorder) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = Failure{}
}

// Failures returns the current failure, if there is one.
func (r *Recorder) Failures() []Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure.Sentence == "" {
		return nil
	}
	return []Failure{r.failure}
}

// Read calls read, records its outcome in r unless ctx has ended, and keeps it for [Recorder.Recheck].
func Read[T any](ctx context.Context, r *Recorder, action string, read func(context.Context) (T, error)) (T, error) {
	r.mu.Lock()
	r.lastRead = func(ctx context.Context) { _, _ = Read(ctx, r, action, read) }
	r.mu.Unlock()
	began := time.Now()
	result, err := read(ctx)
	if ctx.Err() == nil {
		r.Record(action, began, err)
	}
	return result, err
}

// Recheck repeats the latest [Read] if there is a failure. Another read, such as a list of no
// partitions, could succeed where that one would still fail.
func (r *Recorder) Recheck(ctx context.Context) {
	r.mu.Lock()
	failing, read := r.failure.Sentence != "", r.lastRead
	r.mu.Unlock()
	if failing && read != nil {
		read(ctx)
	}
}

// NeedsList reports whether a watch failed because it cannot resume from its resourceVersion.
func NeedsList(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// cutOff matches the errors of a response that ended too soon. It goes by their text, which is all that a watch passes
// on.
var cutOff = regexp.MustCompile(`when reading response body|stream error|http2: |\bEOF\b|` +
	`unexpected end of JSON input|connection reset|closed network connection`)

// Undecodable reports whether a response came, but could not be decoded. A decoder's errors have no
// common type, so every error that is not known to be something else counts as one.
func Undecodable(err error) bool {
	if cutOff.MatchString(err.Error()) {
		return false
	}
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return apierrors.HasStatusCause(err, "ClientWatchDecoding")
	}
	_, network := errors.AsType[net.Error](err)
	return !network && !errors.Is(err, context.Canceled) && !errors.Is(err, errWatchEnded) &&
		!errors.Is(err, errLagging) && !meta.IsNoMatchError(err)
}

// causeOf describes an error without quoting it, because a webhook's or a decoder's can hold an object's data.
func causeOf(err error) string {
	var status apierrors.APIStatus
	switch {
	case apierrors.IsForbidden(err):
		return "the request is forbidden, so check the member's rights"
	case apierrors.IsNotFound(err):
		return "the version that the member uses is not served, so serve it or update the member"
	case errors.Is(err, errLagging):
		return "its API server has fallen behind etcd, so check that server"
	case Undecodable(err):
		return "an object cannot be decoded, so see the member's log"
	case errors.As(err, &status):
		code := int(status.Status().Code)
		return fmt.Sprintf("the API server answers %d %s, so see the member's log", code, http.StatusText(code))
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		return "there is no answer in time, so see the member's log"
	default:
		return "the request fails, so see the member's log"
	}
}
