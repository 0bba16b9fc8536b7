package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
)

// errAnswered ends a stream whose child has been given the API server's own error.
var errAnswered = errors.New("the API server has refused the watch")

// stream is one of the child's watches. It is made of several watches of the API server, so that it outlasts a gain.
// Ending it would leave the child blind for its back-off, and make it reconcile its whole share again.
type stream struct {
	feed   *feed
	get    getter
	req    *http.Request
	query  url.Values
	header http.Header
	w      http.ResponseWriter
	begun  bool

	progress
	// lastSent is the version from which the child would resume.
	lastSent string
	// exact is false if the child may already have partitions that it is given. listed then has the names in that read.
	exact  bool
	listed map[types.NamespacedName]bool
	// keepsDraining is set if the child still has objects whose drain is requested.
	keepsDraining bool
}

// request is the same for all watches of one informer.
func (s *stream) request() string {
	return fmt.Sprint([]string{
		s.req.URL.Path, s.query.Get("labelSelector"), s.query.Get("fieldSelector"), s.header.Get("Accept"),
	})
}

func (f *feed) watch(w http.ResponseWriter, req *http.Request, get getter) {
	s := &stream{
		feed: f, get: get, req: req, query: req.URL.Query(), header: req.Header.Clone(), w: w,
		listed: map[types.NamespacedName]bool{},
	}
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
		share, grown := s.feed.view(s)
		var err error
		switch {
		case s.position == "":
			err = s.begin(ctx, share, wantsInitial)
		case s.given != share:
			err = s.add(ctx, share.Difference(s.given))
		default:
			err = s.follow(ctx, grown, share)
		}
		if err != nil {
			return err
		}
		s.given = share
	}
}

// begin sends the objects that exist.
func (s *stream) begin(ctx context.Context, share set, wantsEnd bool) error {
	wantsObjects := wantsEnd || !s.query.Has("sendInitialEvents")
	return s.read(ctx, s.feed.scope.selectorOf(s.feed.resource, share), wantsObjects, func(_ *frames, end event) error {
		s.position = end.Object.Metadata.ResourceVersion
		if !wantsEnd {
			return nil
		}
		return s.send(end)
	})
}

// add sends the objects of gained partitions as creations. If it cannot, the child must list again.
func (s *stream) add(ctx context.Context, gained set) error {
	return s.read(ctx, Selector(s.feed.scope.ring, gained), true, func(in *frames, end event) error {
		s.latestRead = end.Object.Metadata.ResourceVersion
		for p := range gained.All() {
			s.knownAsOf[p] = s.latestRead
		}
		// The child would otherwise resume from the version of the last of those objects.
		return s.sendBookmark(in.bookmark(end.Object.TypeMeta, s.position))
	})
}

// read makes a consistent read, which the API server streams as a watch, and calls ended with its last event.
func (s *stream) read(ctx context.Context, selector string, sends bool, ended func(*frames, event) error) error {
	query := s.upstreamQuery(selector, "")
	query.Set("sendInitialEvents", "true")
	query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	return s.each(ctx, query, s.position != "", func(in *frames, e event) (done bool, _ error) {
		switch {
		case e.endsInitialEvents():
			return true, ended(in, e)
		case e.Type == watch.Bookmark || !sends:
			return false, nil
		}
		if !s.exact {
			s.listed[e.name()] = true
		}
		drain := e.Object.Metadata.Labels[v1alpha1.DrainLabel(s.feed.scope.ring)]
		if drain == "" || (drain == v1alpha1.DrainRequested && s.keepsDraining && s.position == "") {
			return false, s.send(e)
		}
		return false, nil
	})
}

// follow passes events on until the share grows.
func (s *stream) follow(ctx, grown context.Context, share set) error {
	following, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(grown, stop)()
	query := s.upstreamQuery(s.feed.scope.selectorOf(s.feed.resource, share), s.position)
	err := s.each(following, query, false, func(_ *frames, e event) (done bool, _ error) {
		if err := s.feed.awaitTurn(following); err != nil {
			return false, err
		}
		s.position = e.Object.Metadata.ResourceVersion
		switch {
		case e.Type == watch.Bookmark:
			return false, s.sendBookmark(e)
		case s.isKnown(e):
			return false, nil
		case s.isLeaving(e):
			s.feed.locked(func() { s.feed.hasDrain = s.feed.hasDrain || e.isDrainRequest(s.feed.scope.ring) })
			return false, nil
		default:
			return false, s.send(e)
		}
	})
	if grown.Err() != nil && ctx.Err() == nil && !errors.Is(err, errAnswered) {
		return nil
	}
	return err
}

// isLeaving reports whether an event is part of a drain. The child is restarted for that, and until then must not take
// the object for deleted. No selector can do this, because an object that leaves one looks deleted.
func (s *stream) isLeaving(e event) bool {
	drain := e.Object.Metadata.Labels[v1alpha1.DrainLabel(s.feed.scope.ring)]
	return drain == v1alpha1.DrainReleased || (drain != "" && e.Type != watch.Deleted)
}

// isKnown reports whether the child has had a later state of the event's object.
func (s *stream) isKnown(e event) bool {
	obj := e.Object.Metadata
	if s.latestRead == "" || request.Newer(obj.ResourceVersion, s.latestRead) {
		clear(s.replayed)
		clear(s.listed)
		return false
	}
	if e.Type == watch.Deleted && !s.exact && !s.listed[e.name()] {
		return false // The child may have had the object before the read.
	}
	partition, placed := v1alpha1.ParsePartition(obj.Labels[v1alpha1.PartitionLabel(s.feed.scope.ring)])
	if !placed {
		s.replayed[obj.UID] = true
	}
	asOf := s.knownAsOf[partition]
	return !s.replayed[obj.UID] && asOf != "" && !request.Newer(obj.ResourceVersion, asOf)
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
			s.flush()
			return err
		}
	}
}

func (s *stream) refuse(response *http.Response, orList bool) error {
	switch {
	case s.begun:
		return io.EOF // The child's next watch gets the answer.
	case orList:
		return apierrors.NewResourceExpired("signet-run cannot add the gained objects to this watch")
	}
	relay(s.w, response)
	s.begun = true
	return errAnswered
}

func (s *stream) send(e event) error {
	s.lastSent = cmp.Or(e.Object.Metadata.ResourceVersion, s.lastSent)
	_, err := s.w.Write(e.frame)
	return err
}

func (s *stream) sendBookmark(e event) error {
	if !isTrue(s.query.Get("allowWatchBookmarks")) {
		return nil
	}
	return s.send(e)
}

// flush leaves a failure to the next write.
func (s *stream) flush() { _ = http.NewResponseController(s.w).Flush() }
