package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// errAnswered ends a stream whose child has been given the API server's own error.
var errAnswered = errors.New("the API server has refused the watch")

// stream is one of the child's watches. It is made of several watches of the API server, so that it outlasts a move.
// Ending it would leave the child blind for its back-off, and make it reconcile its whole share again.
type stream struct {
	feed   *feed
	get    getter
	req    *http.Request
	query  url.Values
	header http.Header
	w      http.ResponseWriter
	// out gathers events for w, which would send each few kilobytes on their own.
	out    *bufio.Writer
	begun  bool
	opened time.Time

	progress
	// lastSent is the version from which the child would resume.
	lastSent string
	// mustReopen is set once objects have been taken away. The watch then ends, because an informer opens the next
	// only after it has read all of the last, and nothing else shows that.
	mustReopen bool
	// keepsDraining is set if the child still has objects whose drain is requested.
	keepsDraining bool
}

// request is the same for all watches of one informer.
func (s *stream) request() string { return subjectOf(s.req) + s.header.Get("Accept") }

func (s *stream) isOfOneObject() bool {
	return strings.Contains(s.query.Get("fieldSelector"), "metadata.name=")
}

func (f *feed) watch(w http.ResponseWriter, req *http.Request, get getter) {
	s := &stream{feed: f, get: get, req: req, query: req.URL.Query(), header: req.Header.Clone(), w: w}
	s.out = bufio.NewWriterSize(w, bufferSize)
	defer s.flush()
	s.header.Set("Accept", withoutCBOR(s.header.Get("Accept")))
	ctx := req.Context()
	if seconds, err := strconv.Atoi(s.query.Get("timeoutSeconds")); err == nil && seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
		defer cancel()
	}
	if err := s.run(ctx); !s.begun {
		fail(w, err)
	}
}

func (s *stream) run(ctx context.Context) error {
	version, wantsInitial := s.query.Get("resourceVersion"), isTrue(s.query.Get("sendInitialEvents"))
	if version == "0" || wantsInitial {
		version = ""
	}
	s.feed.open(s, version)
	defer s.feed.close(s)
	for {
		var err error
		switch want := s.feed.latestView(); {
		case s.position == "":
			err = s.begin(ctx, want, wantsInitial)
		case !s.given.Difference(want.share).IsEmpty():
			err = s.remove(ctx, s.given.Difference(want.share))
		case s.sweeps != want.sweeps:
			err = s.sweep(ctx, want)
		case s.given != want.share:
			err = s.add(ctx, want.share.Difference(s.given))
		case s.mustReopen:
			return nil
		default:
			s.flush()
			s.feed.locked(func() { s.feed.streams[s] = want.number })
			err = s.follow(ctx, want)
		}
		if err != nil {
			return err
		}
	}
}

// follow passes events on until the view changes.
func (s *stream) follow(ctx context.Context, of view) error {
	following, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(of.current, stop)()
	f, ring := s.feed, s.feed.scope.ring
	query := s.upstreamQuery(f.scope.selectorOf(f.resource, of.share.Union(s.leaving)), s.position)
	err := s.each(following, query, false, func(_ *frames, e event) (done bool, _ error) {
		if err := f.awaitTurn(following, s.flush); err != nil {
			return false, err
		}
		if s.latestRead != "" && s.isPastReads(e) {
			tooWide := !s.leaving.IsEmpty()
			s.dropReads()
			if tooWide {
				return true, nil // The next watch has this event again, if it is of the share.
			}
		}
		s.position = e.Object.Metadata.ResourceVersion
		switch {
		case e.Type == watch.Bookmark:
			return false, s.sendBookmark(e)
		case !s.admits(e, ring):
			return false, nil
		case s.isLeaving(e):
			f.locked(func() { f.hasDrain = f.hasDrain || (e.isDrainRequest(ring) && !f.forgets) })
			return false, nil
		default:
			return false, s.send(e)
		}
	})
	if of.current.Err() != nil && ctx.Err() == nil && !errors.Is(err, errAnswered) {
		return nil
	}
	return err
}

// isLeaving reports whether an event is part of a drain. Until the child is restarted or swept, it must not take the
// object for deleted. No selector can do this, because an object that leaves one looks deleted.
func (s *stream) isLeaving(e event) bool {
	drain := e.Object.Metadata.Labels[v1alpha1.DrainLabel(s.feed.scope.ring)]
	if e.Type == watch.Deleted {
		return drain == v1alpha1.DrainReleased && !s.feed.forgets
	}
	return drain != ""
}

func (s *stream) upstreamQuery(selector, version string) url.Values {
	query := maps.Clone(s.query)
	for _, name := range []string{"pretty", "sendInitialEvents", "resourceVersionMatch"} {
		query.Del(name)
	}
	query.Set("labelSelector", and(s.query.Get("labelSelector"), selector))
	query.Set("resourceVersion", version)
	query.Set("allowWatchBookmarks", "true")
	return query
}

// each handles the events of one watch of the API server, until handle is done. With orList, a refusal tells the child
// to list again.
func (s *stream) each(
	ctx context.Context, query url.Values, orList bool, handle func(*frames, event) (done bool, _ error),
) error {
	response, err := s.get(ctx, s.req.URL.Path, query, s.header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return s.refuse(response, orList)
	}
	if !s.begun {
		s.w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
		s.w.WriteHeader(http.StatusOK)
		s.begun = true
	}
	for in := framesOf(response); ; {
		if in.reader.Buffered() == 0 {
			s.flush()
		}
		e, err := in.next()
		if err != nil {
			return err
		}
		if e.Type == watch.Error {
			return errors.Join(errAnswered, s.send(e))
		}
		done, err := handle(in, e)
		if done || err != nil {
			return err
		}
	}
}

func (s *stream) refuse(response *http.Response, orList bool) error {
	switch {
	case s.begun:
		return io.EOF // The child's next watch gets the answer.
	case orList:
		return apierrors.NewResourceExpired("signet-run cannot bring this watch up to date with its share")
	}
	relay(s.w, response)
	s.begun = true
	return errAnswered
}

func (s *stream) send(e event) error {
	s.lastSent = cmp.Or(e.Object.Metadata.ResourceVersion, s.lastSent)
	_, err := s.out.Write(e.frame)
	return err
}

func (s *stream) sendBookmark(e event) error {
	if !isTrue(s.query.Get("allowWatchBookmarks")) {
		return nil
	}
	return s.send(e)
}

// flush leaves a failure to the next write. It does not send a status before the API server has given one.
func (s *stream) flush() {
	if s.begun {
		_ = s.out.Flush()
		_ = http.NewResponseController(s.w).Flush()
	}
}
