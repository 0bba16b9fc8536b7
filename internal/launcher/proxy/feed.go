package proxy

import (
	"context"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// feed is one of the Ring's resources, as the child sees it.
type feed struct {
	scope    Scope
	resource resource

	mu    sync.Mutex
	share set
	history
	// streams has the partitions that each open watch has given the child.
	streams map[*stream]set
	// grown ends when the share grows.
	grown   context.Context
	endView context.CancelFunc
	// hasDrain is set once a drain has been kept from the child, which still has that object.
	hasDrain bool
	// listing counts the lists that are under way, by the share that they were given.
	listing map[set]int
	// resumed is nil unless events are held back, and is then closed when they no longer are.
	resumed chan struct{}
}

func newFeed(scope Scope, res resource, share set) *feed {
	f := &feed{scope: scope, resource: res, share: share, streams: map[*stream]set{}, listing: map[set]int{}}
	f.grown, f.endView = context.WithCancel(context.Background())
	return f
}

func (f *feed) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// list only adds to the selector, so the response passes unread.
func (f *feed) list(w http.ResponseWriter, req *http.Request, pass *httputil.ReverseProxy) {
	var share set
	notLeaving := "!" + v1alpha1.DrainLabel(f.scope.ring)
	f.locked(func() {
		share = f.share
		if f.hasDrain {
			notLeaving = v1alpha1.DrainLabel(f.scope.ring) + "!=" + v1alpha1.DrainReleased
		}
		f.listing[share]++
	})
	defer f.locked(func() {
		f.listing[share]--
		f.expire(time.Now())
		if len(f.streams) == 0 && len(f.expected) == 0 {
			f.expected = append(f.expected, time.Now().Add(listToWatch))
		}
	})
	query := req.URL.Query()
	query.Set("labelSelector", and(query.Get("labelSelector"), f.scope.selectorOf(f.resource, share), notLeaving))
	// A new holder must see the last one's writes, which any version need not have.
	if query.Get("resourceVersion") == "0" {
		query.Del("resourceVersion")
		query.Del("resourceVersionMatch")
	}
	req.URL.RawQuery = query.Encode()
	pass.ServeHTTP(w, req)
}

// open registers a watch that resumes from a version, or begins anew if that is empty.
func (f *feed) open(s *stream, version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.progress, s.exact = f.resume(s.request(), version, f.share, time.Now())
	s.lastSent, s.keepsDraining = version, f.hasDrain
	f.streams[s] = s.given
}

// close expects the watch to be opened again, unless the child has ended it itself.
func (f *feed) close(s *stream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.streams, s)
	if s.position != "" {
		f.end(ended{s.progress, s.request(), s.lastSent})
	}
	if s.req.Context().Err() == nil && !strings.Contains(s.query.Get("fieldSelector"), "metadata.name=") {
		f.expected = append(f.expected, time.Now().Add(longestReconnect))
	}
}

// view notes what a watch has given the child. It returns the share, and a context that ends when that grows.
func (f *feed) view(s *stream) (set, context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streams[s] = s.given
	return f.share, f.grown
}

func (f *feed) grow(partitions set) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.share = f.share.Union(partitions)
	f.gains = append(f.gains, gain{partitions: partitions})
	f.endView()
	f.grown, f.endView = context.WithCancel(context.Background())
}

// hasGiven reports whether each open watch has had some partitions, and no list that lacks them is under way.
func (f *feed) hasGiven(partitions set) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, given := range f.streams {
		if !partitions.Difference(given).IsEmpty() {
			return false
		}
	}
	for share, count := range f.listing {
		if count > 0 && !partitions.Difference(share).IsEmpty() {
			return false
		}
	}
	return true
}

// isComplete also requires that no watch is about to open.
func (f *feed) isComplete(partitions set) (complete bool) {
	f.locked(func() {
		f.expire(time.Now())
		complete = len(f.expected) == 0
	})
	return complete && f.hasGiven(partitions)
}

// settle takes a version that was read after the latest gain had been given.
func (f *feed) settle(version string) { f.locked(func() { f.gains[len(f.gains)-1].version = version }) }

func (f *feed) hold(on bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case on && f.resumed == nil:
		f.resumed = make(chan struct{})
	case !on && f.resumed != nil:
		close(f.resumed)
		f.resumed = nil
	}
}

// awaitTurn returns once events are not held back.
func (f *feed) awaitTurn(ctx context.Context) error {
	var resumed chan struct{}
	f.locked(func() { resumed = f.resumed })
	if resumed == nil {
		return nil
	}
	select {
	case <-resumed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
