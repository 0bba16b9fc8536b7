package shard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/tenure"
)

// recheckInterval spaces the requests that only find out whether a failure has ended. A member that
// has lost its partitions makes no others, and would get them back only to fail again.
const recheckInterval = 2 * time.Second

// failures records whether one sort of request keeps failing. The zero value has seen no failure.
type failures struct {
	mu  sync.Mutex
	run tenure.Failure
}

// record takes the outcome of a request. action completes "Cannot ...".
func (f *failures) record(action string, began time.Time, err error) {
	// An API server that restarts refuses connections, and then asks for a new list. Neither is the member's problem.
	if err == nil || utilnet.IsConnectionRefused(err) || needsList(err) {
		f.clear()
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.run.Sentence == "" {
		f.run.First = began
	}
	f.run.Sentence, f.run.Last = "Cannot "+action+": "+causeOf(err), time.Now()
	// A list that is too large to finish would be so for any member.
	f.run.WithObjects = undecodable(err) || (strings.HasPrefix(action, "list ") && errors.Is(err, context.DeadlineExceeded))
}

func (f *failures) clear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.run = tenure.Failure{}
}

// current returns the failure that has not ended, if there is one.
func (f *failures) current() []tenure.Failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.run.Sentence == "" {
		return nil
	}
	return []tenure.Failure{f.run}
}

// undecodable reports whether an answer came, but could not be read. A decoder's errors have no common
// type, so for a list this goes by what they are not.
func undecodable(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return apierrors.HasStatusCause(err, "ClientWatchDecoding")
	}
	_, network := errors.AsType[net.Error](err)
	return !network && !errors.Is(err, context.Canceled) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, errWatchEnded) && !meta.IsNoMatchError(err)
}

// causeOf never quotes an error: one from a webhook or a decoder can hold an object's data.
func causeOf(err error) string {
	var status apierrors.APIStatus
	switch {
	case apierrors.IsForbidden(err):
		return "the request is forbidden, so check the member's rights"
	case apierrors.IsNotFound(err):
		return "the version that the member uses is not served, so serve it or update the member"
	case undecodable(err):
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

// recheckReads finds out when reads that have failed work again.
func (m *Member) recheckReads(ctx context.Context) {
	for pause(ctx, recheckInterval) {
		for _, r := range m.liveReaders.all() {
			r.recheck(ctx)
		}
		// With partitions to take up, followTable makes the lists.
		if m.gate.snapshot().pending.Partitions.IsEmpty() {
			for _, f := range m.feeds.ofRing() {
				f.recheck(ctx)
			}
		}
	}
}

// reportProblems keeps the gate told of what the Lease should say about the member's failures.
func (m *Member) reportProblems(ctx context.Context, drains *drainer) {
	var problem tenure.Problem
	for reported := ""; pause(ctx, time.Second/2); {
		var leaseFailed time.Time
		if at := m.leaseFailed.Load(); at != nil {
			leaseFailed = *at
		}
		if at := m.leaseWritten.Load(); at != nil {
			problem.LeaseWritten(*at)
		}
		all := slices.Concat(m.ringFailures.current(), m.feeds.failures(), drains.failures())
		for _, r := range m.liveReaders.all() {
			all = append(all, r.failed.current()...)
		}
		sentence := problem.Update(time.Now(), all, leaseFailed)
		if sentence == reported {
			continue
		}
		reported = sentence
		m.gate.setProblem(sentence, problem.WithObjects())
		if sentence == "" {
			m.log.Info("Can serve again")
		} else {
			m.log.Error(nil, "Cannot serve; reporting it on the Lease", "problem", sentence)
		}
	}
}

func (s snapshot) problemAnnotations() map[string]string {
	switch {
	case s.problem == "":
		return nil
	case s.withObjects:
		return map[string]string{v1alpha1.AnnotationProblem: s.problem, v1alpha1.AnnotationProblemWithObjects: "true"}
	default:
		return map[string]string{v1alpha1.AnnotationProblem: s.problem}
	}
}
