package member

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

func TestProblem(t *testing.T) {
	second := func(n int) time.Time { return time.Unix(int64(1000+n), 0) }
	failing := func(sentence string, first, last int) request.Failure {
		return request.Failure{Problem: request.Problem{Sentence: sentence}, First: second(first), Last: second(last)}
	}
	type failures = []request.Failure
	var detector problemDetector
	for _, step := range []struct {
		what            string
		at, leaseFailed int
		failures        failures
		want            string
	}{
		{"a short failure", 4, 0, failures{failing("b", 0, 4)}, ""},
		{"a retry that is slow", 9, 0, failures{failing("b", 0, 4)}, ""},
		{"an outage of everything", 20, 19, failures{failing("b", 0, 20)}, ""},
		{"it outlasts the outage", 24, 19, failures{failing("b", 0, 24)}, "b"},
		{"a second failure", 25, 19, failures{failing("a", 20, 25), failing("b", 0, 25)}, "b"},
		{"the first ends", 26, 19, failures{failing("a", 20, 26)}, "a"},
		{"another outage", 30, 30, failures{failing("a", 20, 30)}, "a"},
		{"one success", 31, 30, nil, "a"},
		{"it has ended", 32, 30, nil, ""},
		{"it is back", 40, 30, failures{failing("a", 35, 40)}, "a"},
		{"the cool-down is longer", 43, 30, nil, "a"},
		{"the longer cool-down is over", 44, 30, nil, ""},
		{"much later", 500, 30, failures{failing("a", 495, 500)}, "a"},
		{"the cool-down is short again", 502, 30, nil, ""},
	} {
		detector.update(second(step.at), step.failures, second(step.leaseFailed), second(step.at-1))
		if got := detector.problem.Sentence; got != step.want {
			t.Errorf("%s: got %q, want %q", step.what, got, step.want)
		}
	}
}

func TestAProblemThatCouldNotBeWrittenWasAnOutage(t *testing.T) {
	second := func(n int) time.Time { return time.Unix(int64(1000+n), 0) }
	var detector problemDetector
	update := func(at, leaseFailed int) string {
		detector.update(
			second(at), []request.Failure{{Problem: request.Problem{Sentence: "a"}, First: second(10), Last: second(at)}},
			second(leaseFailed), second(0),
		)
		return detector.problem.Sentence
	}
	if before, after := update(15, 0), update(17, 16); before != "a" || after != "" {
		t.Errorf("the sentence is %q before the Lease fails and %q after", before, after)
	}
}

func TestAFailureIsReportedUntilItsRecheckSucceedsOrItsSourceEnds(t *testing.T) {
	for _, ending := range []string{"the read works", "the source ends"} {
		t.Run(ending, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &Member{Tracker: inflight.NewTracker(time.Second)}
				go m.reportProblems(t.Context())
				go m.recheckFailures(t.Context())
				ctx, endSource := context.WithCancel(t.Context())
				defer endSource()
				var reads request.Recorder
				var works atomic.Bool
				m.AddFailureSource(ctx, &reads)
				_, _ = request.Read(ctx, &reads, "get it", func(context.Context) (any, error) {
					if works.Load() {
						return nil, nil
					}
					return nil, context.DeadlineExceeded
				})
				advance(10 * time.Second)
				if m.Tracker.Snapshot().Problem.Sentence == "" {
					t.Fatal("a read that keeps failing is not reported")
				}
				works.Store(ending == "the read works")
				if !works.Load() {
					endSource()
				}
				advance(5 * time.Second)
				if m.Tracker.Snapshot().Problem.Sentence != "" {
					t.Error("the problem is still reported")
				}
			})
		})
	}
}
