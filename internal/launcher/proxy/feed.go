package proxy

import (
	"context"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	// longestReconnect is longer than the back-off after which an informer opens its next watch.
	longestReconnect = 65 * time.Second
	// listToWatch is how soon an informer's watch follows its list.
	listToWatch = time.Second
)

// feed is one of the Ring's resources, as the child sees it.
type feed struct {
	scope    Scope
	resource resource

	mu    sync.Mutex
	share set
	gains []gain
	// streams has the partitions that each open watch has given the child.
	streams map[*stream]set
	// grown ends when the share grows.
	grown   context.Context
	endView context.CancelFunc
	// expected has a time for each watch that may be about to open, after which it no longer is.
	expected []time.Time
	// listing counts the lists that are under way, by the share that they were given.
	listing map[set]int
	// resumed is nil unless events are held back, and is then closed when they no longer are.
	resumed chan struct{}
}

// gain is some partitions that the child's earlier reads lack. Those are the reads up to a resourceVersion, or all of
// them while that is not known.
type gain struct {
	partitions set
	version    string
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
	f.locked(func() {
		share = f.share
		f.listing[share]++
	})
	defer f.locked(func() {
		f.listing[share]--
		if len(f.streams) == 0 && len(f.expected) == 0 {
			f.expected = append(f.expected, time.Now().Add(listToWatch))
		}
	})
	query := req.URL.Query()
	query.Set("labelSelector", and(
		query.Get("labelSelector"), f.scope.selectorOf(f.resource, share), "!"+v1alpha1.DrainLabel(f.scope.ring),
	))
	// A new holder must see the last one's writes, which any version need not have.
	if query.Get("resourceVersion") == "0" {
		query.Del("resourceVersion")
		query.Del("resourceVersionMatch")
	}
	req.URL.RawQuery = query.Encode()
	pass.ServeHTTP(w, req)
}

// open registers a watch that resumes from a version, or begins anew if that is empty. It returns the partitions that
// the child already has.
func (f *feed) open(s *stream, version string) (has set) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if version != "" {
		has = f.share
		for _, g := range f.gains {
			if !request.Newer(version, g.version) {
				has = has.Difference(g.partitions)
			}
		}
	}
	f.dropExpired()
	f.expected = f.expected[min(1, len(f.expected)):]
	f.streams[s] = has
	return has
}

func (f *feed) close(s *stream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.streams, s)
	f.expected = append(f.expected, time.Now().Add(longestReconnect))
}

func (f *feed) dropExpired() { f.expected = slices.DeleteFunc(f.expected, time.Now().After) }

// view notes what a watch has given the child. It returns the share, and a context that ends when that grows.
func (f *feed) view(s *stream, given set) (set, context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streams[s] = given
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

// hasGiven reports whether each of the child's informers has had some partitions.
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
	f.dropExpired()
	return len(f.expected) == 0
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
