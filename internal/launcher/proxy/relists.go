package proxy

import (
	"maps"
	"net/url"
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
)

// An informer's back-off brings this many lists within relistsFor, which one expired watch or restart does not.
const fewestRelists, relistsFor = 5, 30 * time.Second

// relists notices informers that keep starting over, as one does that cannot decode an object. Such a child is idle,
// and looks well by every other sign. The keys are subjects. It does no I/O.
type relists map[string]listRun

// listRun is the lists that an informer has made since it last watched.
type listRun struct {
	count       int
	first, last time.Time
}

func (r relists) expire(now time.Time) {
	maps.DeleteFunc(r, func(_ string, run listRun) bool { return now.Sub(run.last) > longestReconnect })
}

// listed takes a list. Only an informer's has a version, and then either a limit or a watch before it.
func (r relists) listed(subject string, params url.Values, now time.Time) {
	r.expire(now)
	run, known := r[subject]
	if !params.Has("resourceVersion") || (!known && !params.Has("limit")) {
		return
	}
	if run.count == 0 {
		run.first = now
	}
	r[subject] = listRun{run.count + 1, run.first, now}
}

// watched takes a watch that has ended. One that lasted shows that the informer works.
func (r relists) watched(subject string, opened, now time.Time) {
	r.expire(now)
	run := r[subject]
	if now.Sub(opened) >= listToWatch {
		run = listRun{}
	}
	run.last = now
	r[subject] = run
}

// since returns when an informer began to loop, or zero if none does. watching are the subjects of lasting watches.
func (r relists) since(watching map[string]bool, now time.Time) time.Time {
	r.expire(now)
	for subject, run := range r {
		if run.count >= fewestRelists && now.Sub(run.first) >= relistsFor && !watching[subject] {
			return run.first
		}
	}
	return time.Time{}
}

func (f *feed) relistingSince(now time.Time) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	watching := map[string]bool{}
	for s := range f.streams {
		if now.Sub(s.opened) >= listToWatch {
			watching[subjectOf(s.req)] = true
		}
	}
	return f.relists.since(watching, now)
}

// Failures names the resources that the child cannot keep in its cache. Any other child would fail on them too.
func (s *Session) Failures(now time.Time) (all []request.Failure) {
	for name, f := range s.feeds {
		if since := f.relistingSince(now); !since.IsZero() {
			sentence := "The child keeps listing " + name.String() + " anew, as it does if it cannot decode one, " +
				"so see the member's log"
			problem := request.Problem{Sentence: sentence, WithObjects: true}
			all = append(all, request.Failure{Problem: problem, First: since, Last: now})
		}
	}
	return all
}
