package builtin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// A resource is left out when its lists have been refused for refusalPatience, or one has had no answer for
	// answerPatience. The second doubles each time, so that a resource that is only slow is let in in the end.
	refusalPatience = 3 * time.Second
	answerPatience  = 10 * time.Second
	// A resource that is left out is tried ever less often, down to once in longestRetry. One that is left out again and
	// again waits for up to 2^maxRelapses seconds, because each new member lists all the others.
	longestRetry = 10 * time.Second
	maxRelapses  = 8
)

// errResourcesChanged ends a member, so that the next one starts at once with the resources that can now be listed.
var errResourcesChanged = errors.New("the resources that can be listed have changed")

// unlistable has the resources that a Ring's members on this replica leave out. A member takes up a partition only when
// all of its caches have that, so one resource with a broken conversion webhook would stop the deletions of all.
type unlistable struct {
	resources syncmap.Map[*stamp.Resource, absence]
}

type absence struct {
	resource *stamp.Resource
	// cause is empty once the resource has come back, and times counts how often it has been left out.
	cause string
	times int
}

func (a absence) String() string {
	return fmt.Sprintf("all %s, which cannot be listed: %s", a.resource.GroupResource(), a.cause)
}

func (u *unlistable) absences() []absence {
	return slices.Collect(maps.Values(u.resources.Select(func(a absence) bool { return a.cause != "" })))
}

func (u *unlistable) has(res *stamp.Resource) bool { return u.resources.Get(res).cause != "" }

func (u *unlistable) add(res *stamp.Resource, cause string) {
	u.resources.Update(res, func(a absence) absence { return absence{res, cause, a.times + 1} })
}

// awaitReturn lists a resource until that works, and then takes it back. It reports whether it has.
func (u *unlistable) awaitReturn(ctx context.Context, a absence, from *objects.Client, selector string) bool {
	for pause := time.Second << min(a.times-1, maxRelapses); sleep.For(ctx, wait.Jitter(pause, 0.5)); {
		err := from.EachMetadata(ctx, a.resource, "", selector, func(*stamp.Object) error { return nil })
		if err == nil {
			u.resources.Set(a.resource, absence{times: a.times})
			return true
		}
		pause = min(2*pause, longestRetry)
	}
	return false
}

// listObserver finds the resources whose lists fail in one member's caches. It is in the transport because an informer
// hides those failures, and client-go repeats some requests for minutes.
type listObserver struct {
	cached     []*stamp.Resource
	unlistable *unlistable
	restart    func()

	mu sync.Mutex
	// failing has the resources whose last list did not succeed.
	failing map[*stamp.Resource]streak.Streak
}

func (o *listObserver) observe(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		res := o.listedBy(req)
		if res == nil {
			return next.RoundTrip(req)
		}
		patience := answerPatience << min(o.unlistable.resources.Get(res).times, maxRelapses)
		unanswered := time.AfterFunc(patience, func() { o.fail(res, "there is no answer in time", 0) })
		response, err := next.RoundTrip(req)
		unanswered.Stop()
		switch {
		case errors.Is(req.Context().Err(), context.DeadlineExceeded):
			o.fail(res, "there is no answer in time", 0)
		case err != nil: // The connection has failed, and not the resource.
		case response.StatusCode == http.StatusOK:
			o.succeed(res)
		default:
			cause := fmt.Sprintf("the API server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
			o.fail(res, cause, refusalPatience)
		}
		return response, err
	})
}

// listedBy ignores watches, which hold nothing up, and their probes of one object, which can succeed where a list
// fails.
func (o *listObserver) listedBy(req *http.Request) *stamp.Resource {
	if query := req.URL.Query(); query.Has("watch") || query.Get("limit") == "1" {
		return nil
	}
	for _, res := range o.cached {
		prefix := "/apis"
		if res.Group == "" {
			prefix = "/api"
		}
		if strings.HasSuffix(req.URL.Path, path.Join(prefix, res.Group, res.Version, res.Resource)) {
			return res
		}
	}
	return nil
}

func (o *listObserver) succeed(res *stamp.Resource) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.failing, res)
}

// fail leaves a resource out, unless all fail: then there is nothing to gain, and the API server is at fault.
func (o *listObserver) fail(res *stamp.Resource, cause string, patience time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failing[res] = o.failing[res].Extend(time.Now())
	if o.failing[res].Length() >= patience && len(o.failing) < len(o.cached) && !o.unlistable.has(res) {
		o.unlistable.add(res, cause)
		o.restart()
	}
}
