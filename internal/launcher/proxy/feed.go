package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// view is what the child is to have of a resource.
type view struct {
	// number counts the changes before it, and sweeps those that took draining objects away.
	number, sweeps int
	share          set
	// current ends with the next change.
	current context.Context
	end     context.CancelFunc
}

// feed is one of the Ring's resources, as the child sees it.
type feed struct {
	scope    Scope
	resource resource
	// forgets is set if the child may see an object vanish.
	forgets bool
	// taken counts the objects that losses have taken from the child's watches.
	taken atomic.Int64

	mu   sync.Mutex
	view view
	history
	relists relists
	// streams has the number of the last view that each open watch has given the child, or -1.
	streams map[*stream]int
	// listing counts the lists that are under way, by the number of their view.
	listing map[int]int
	// hasDrain is set once a drain has been kept from a child that must keep the object until it is restarted.
	hasDrain bool
	// resumed is nil unless events are held back, and is then closed when they no longer are.
	resumed chan struct{}
}

func newFeed(scope Scope, res resource, share set, forgets bool) *feed {
	f := &feed{
		scope: scope, resource: res, forgets: forgets, view: view{share: share},
		history: history{movedAt: map[int]string{}}, relists: relists{},
		streams: map[*stream]int{}, listing: map[int]int{},
	}
	f.view.current, f.view.end = context.WithCancel(context.Background())
	return f
}

func (f *feed) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// subjectOf is the same for an informer's lists and watches.
func subjectOf(req *http.Request) string {
	query := req.URL.Query()
	return fmt.Sprint([]string{req.URL.Path, query.Get("labelSelector"), query.Get("fieldSelector")})
}

// list only adds to the selector, so the response passes unread.
func (f *feed) list(w http.ResponseWriter, req *http.Request, pass *httputil.ReverseProxy) {
	var seen view
	subject, params := subjectOf(req), req.URL.Query()
	notLeaving := "!" + v1alpha1.DrainLabel(f.scope.ring)
	f.locked(func() {
		seen = f.view
		if f.hasDrain {
			notLeaving = v1alpha1.DrainLabel(f.scope.ring) + "!=" + v1alpha1.DrainReleased
		}
		f.listing[seen.number]++
		f.renew(subject, time.Now())
		f.relists.listed(subject, params, time.Now())
	})
	defer f.locked(func() {
		f.listing[seen.number]--
		if f.listing[seen.number] == 0 {
			delete(f.listing, seen.number)
		}
		// A list for a single reconcile seldom has these parameters, and most informers' have one of them.
		isInformers := len(f.streams) == 0 || params.Has("resourceVersion") || params.Has("limit")
		if !f.renew(subject, time.Now()) && isInformers {
			f.expect(expected{subject: subject, view: seen.number, until: time.Now().Add(listToWatch)})
		}
	})
	query := req.URL.Query()
	query.Set("labelSelector", and(query.Get("labelSelector"), f.scope.selectorOf(f.resource, seen.share), notLeaving))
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
	f.arrive(subjectOf(s.req), time.Now())
	s.progress = f.resume(s.request(), version, f.view)
	s.lastSent, s.keepsDraining, s.opened = version, f.hasDrain, time.Now()
	f.streams[s] = -1
}

// close expects an informer's watch to be opened again.
func (f *feed) close(s *stream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.position != "" {
		f.end(ended{s.progress, s.request(), s.lastSent})
	}
	if !s.isOfOneObject() {
		// An informer that ends its own watch, as on an object that it cannot decode, soon lists again.
		wait := listToWatch
		if s.mustReopen || s.req.Context().Err() == nil {
			wait = longestReconnect
		}
		f.expect(expected{subject: subjectOf(s.req), view: f.streams[s], until: time.Now().Add(wait), hasWatched: true})
		f.relists.watched(subjectOf(s.req), s.opened, time.Now())
	}
	delete(f.streams, s)
}

func (f *feed) latestView() view {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.view
}

// change moves partitions into the share or out of it, and returns the number of the new view. With sweep, the draining
// objects are taken away too.
func (f *feed) change(gained, lost set, sweep bool) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	for partition := range gained.Union(lost).All() {
		f.movedAt[partition] = ""
	}
	f.view.end()
	f.view.current, f.view.end = context.WithCancel(context.Background())
	f.view.share = f.view.share.Union(gained).Difference(lost)
	f.view.number++
	if sweep {
		f.view.sweeps++
		f.sweptAt = ""
	}
	return f.view.number
}

// hasGiven reports whether each open watch has given the child a view, and no list of an earlier one is under way.
func (f *feed) hasGiven(number int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hasGivenLocked(number)
}

func (f *feed) hasGivenLocked(number int) bool {
	for _, given := range f.streams {
		if given < number {
			return false
		}
	}
	for listed := range f.listing {
		if listed < number {
			return false
		}
	}
	return true
}

// isComplete also requires that no informer is between two watches.
func (f *feed) isComplete(number int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.awaits(number, time.Now()) && f.hasGivenLocked(number)
}

// settle takes a version that was read after the move of some partitions had been given.
func (f *feed) settle(partitions set, version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for partition := range partitions.All() {
		f.movedAt[partition] = version
	}
	f.sweptAt = cmp.Or(f.sweptAt, version)
}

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

// awaitTurn returns once events are not held back. It calls flush before it waits.
func (f *feed) awaitTurn(ctx context.Context, flush func()) error {
	var resumed chan struct{}
	f.locked(func() { resumed = f.resumed })
	if resumed == nil {
		return nil
	}
	flush()
	select {
	case <-resumed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
