package proxy

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// begin sends the objects that exist.
func (s *stream) begin(ctx context.Context, of view, wantsEnd bool) error {
	wantsObjects := wantsEnd || !s.query.Has("sendInitialEvents")
	ring := s.feed.scope.ring
	drainLabel := []byte(v1alpha1.DrainLabel(ring))
	_, end, err := s.read(ctx, s.feed.scope.selectorOf(s.feed.resource, of.share), func(in *frames, e event) error {
		if wantsEnd { // The child then resumes from that bookmark, so only a drain matters here.
			in.unlessHas = drainLabel
		}
		if !wantsObjects || (s.isLeaving(e) && (!s.keepsDraining || !e.isDrainRequest(ring))) {
			return nil
		}
		return s.send(e)
	})
	if err != nil {
		return err
	}
	s.position, s.given, s.sweeps = end.Object.Metadata.ResourceVersion, of.share, of.sweeps
	if !wantsEnd {
		return nil
	}
	return s.send(end)
}

// add sends the objects of gained partitions as creations.
func (s *stream) add(ctx context.Context, gained set) error {
	err := s.amend(ctx, Selector(s.feed.scope.ring, gained), func(_ *frames, e event) error {
		if s.isLeaving(e) {
			return nil
		}
		s.listed[e.name()] = true
		return s.send(e)
	})
	if err != nil {
		return err
	}
	for partition := range gained.All() {
		s.knownAsOf[partition] = s.latestRead
	}
	s.given, s.leaving = s.given.Union(gained), s.leaving.Difference(gained)
	return nil
}

// remove sends the objects of lost partitions as deletions.
func (s *stream) remove(ctx context.Context, lost set) error {
	if err := s.takeAway(ctx, Selector(s.feed.scope.ring, lost)); err != nil {
		return err
	}
	s.given, s.leaving, s.exact = s.given.Difference(lost), s.leaving.Union(lost), false
	return nil
}

// sweep sends the draining objects as deletions.
func (s *stream) sweep(ctx context.Context, of view) error {
	ring := s.feed.scope.ring
	if err := s.takeAway(ctx, and(Selector(ring, of.share), v1alpha1.DrainLabel(ring))); err != nil {
		return err
	}
	s.sweeps = of.sweeps
	return nil
}

func (s *stream) takeAway(ctx context.Context, selector string) error {
	return s.amend(ctx, selector, func(in *frames, e event) error {
		s.forgottenAsOf[e.Object.Metadata.UID] = e.Object.Metadata.ResourceVersion
		delete(s.listed, e.name())
		s.feed.taken.Add(1)
		s.mustReopen = !s.isOfOneObject()
		return s.send(in.asDeletion(e))
	})
}

// amend makes a read in the middle of a watch. If it cannot, the child must list again.
func (s *stream) amend(ctx context.Context, selector string, handle func(*frames, event) error) error {
	in, end, err := s.read(ctx, selector, handle)
	if err != nil {
		return err
	}
	s.latestRead = end.Object.Metadata.ResourceVersion
	// The child would otherwise resume from the version of the last of those objects.
	return s.sendBookmark(in.bookmark(end.Object.TypeMeta, s.position))
}

// read makes a consistent read, which the API server streams as a watch. It returns the bookmark that ends it.
func (s *stream) read(
	ctx context.Context, selector string, handle func(*frames, event) error,
) (source *frames, end event, err error) {
	query := s.upstreamQuery(selector, "")
	query.Set("sendInitialEvents", "true")
	query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	err = s.each(ctx, query, s.position != "", func(in *frames, e event) (done bool, _ error) {
		if e.Type != watch.Bookmark {
			return false, handle(in, e)
		}
		source, end = in, e
		return e.endsInitialEvents(), nil
	})
	return source, end, err
}
