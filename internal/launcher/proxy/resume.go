package proxy

import (
	"slices"
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	// longestReconnect is longer than the back-off after which an informer opens its next watch.
	longestReconnect = 65 * time.Second
	// listToWatch is how soon an informer's watch follows its list.
	listToWatch = 5 * time.Second
	// mostEnded limits the memory for a child that opens watch after watch.
	mostEnded = 64
)

// progress is what one of the child's informers has been sent. It outlasts a watch.
type progress struct {
	// given are the partitions whose objects it has. position is the version up to which it has had their events.
	given    set
	position string
	// knownAsOf has the version at which each gained partition was read. Its earlier events are dropped.
	knownAsOf  map[int]string
	latestRead string
	// replayed are the objects with no partition that were passed on from before latestRead. They may have been read in
	// a gained partition, so the events that took them there must follow.
	replayed map[string]bool
}

// ended is a watch that an informer may resume, by asking the same again from the last version that it was sent.
type ended struct {
	progress
	request, lastSent string
}

// gain is some partitions that the child's earlier reads lack. Those are the reads up to a resourceVersion, or all of
// them while that is not known.
type gain struct {
	partitions set
	version    string
}

// history tells what an informer has when it opens a watch. It does no I/O.
type history struct {
	gains []gain
	ended []ended
	// expected has a time for each watch that may be about to open, after which it no longer is.
	expected []time.Time
}

// resume returns the progress of a watch from a version, which is empty if it begins anew. If that is not exact, the
// informer may have more partitions than it says.
func (h *history) resume(asked, version string, share set, now time.Time) (_ progress, exact bool) {
	h.expire(now)
	h.expected = h.expected[min(1, len(h.expected)):]
	at := slices.IndexFunc(h.ended, func(e ended) bool { return e.request == asked && e.lastSent == version })
	if at >= 0 && version != "" {
		found := h.ended[at].progress
		h.ended = slices.Delete(h.ended, at, at+1)
		return found, true
	}
	p := progress{position: version, knownAsOf: map[int]string{}, replayed: map[string]bool{}}
	if version == "" {
		return p, true
	}
	p.given = share
	for _, g := range h.gains {
		if !request.Newer(version, g.version) {
			p.given = p.given.Difference(g.partitions)
		}
	}
	return p, false
}

func (h *history) end(e ended) { h.ended = append(h.ended[max(len(h.ended)+1-mostEnded, 0):], e) }

func (h *history) expire(now time.Time) { h.expected = slices.DeleteFunc(h.expected, now.After) }
