package proxy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/signet-k8s/signet/api/v1alpha1"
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
	// sweeps is the number of the last sweep of draining objects that it has had.
	sweeps int
	// exact is false if it may have objects of partitions that it is given. listed has the names in that read.
	exact  bool
	listed map[types.NamespacedName]bool

	// latestRead is the version of the last read for a gain or a loss. What follows is about the events up to there.
	latestRead string
	// knownAsOf has the version at which each gained partition was read. Its earlier events are dropped.
	knownAsOf map[int]string
	// replayed are the objects with no partition that were passed on from before latestRead. They may have been read in
	// a gained partition, so the events that took them there must follow.
	replayed map[string]bool
	// forgottenAsOf has the version at which each object was taken away, by UID. Its earlier events are dropped.
	forgottenAsOf map[string]string
	// leaving are lost partitions that are still watched, because a read does not show what was deleted before it.
	leaving set
}

// admits reports whether the informer needs an event, given what it has had from reads.
func (p *progress) admits(e event, ring string) bool {
	obj := e.Object.Metadata
	if p.isPastReads(e) {
		return true
	}
	if asOf := p.forgottenAsOf[obj.UID]; asOf != "" && !request.Newer(obj.ResourceVersion, asOf) {
		return false
	}
	if e.Type == watch.Deleted && !p.exact && !p.listed[e.name()] {
		return true // It may have had the object before the read.
	}
	partition, placed := v1alpha1.ParsePartition(obj.Labels[v1alpha1.PartitionLabel(ring)])
	if !placed {
		p.replayed[obj.UID] = true
		return true
	}
	if p.leaving.Has(partition) {
		return false
	}
	asOf := p.knownAsOf[partition]
	return p.replayed[obj.UID] || asOf == "" || request.Newer(obj.ResourceVersion, asOf)
}

func (p *progress) isPastReads(e event) bool {
	return p.latestRead == "" || request.Newer(e.Object.Metadata.ResourceVersion, p.latestRead)
}

// dropReads frees what only the events up to the last read needed.
func (p *progress) dropReads() {
	p.latestRead, p.leaving = "", set{}
	p.listed, p.knownAsOf = map[types.NamespacedName]bool{}, map[int]string{}
	p.replayed, p.forgottenAsOf = map[string]bool{}, map[string]string{}
}

// ended is a watch that an informer may resume, by asking the same again from the last version that it was sent.
type ended struct {
	progress
	request, lastSent string
}

// expected is a watch that may be about to open, for an informer that has had some view.
type expected struct {
	subject string
	view    int
	until   time.Time
	// hasWatched is false if the child has only listed.
	hasWatched bool
}

// history tells what an informer has when it opens a watch. It does no I/O.
type history struct {
	// movedAt has the partitions that were gained or lost. The child's reads up to that version are from before the
	// move, and all of them may be while it is empty. sweptAt is the same for the last sweep.
	movedAt  map[int]string
	sweptAt  string
	ended    []ended
	expected []expected
}

// resume returns the progress of a watch from a version, which is empty if it begins anew.
func (h *history) resume(asked, version string, latest view) progress {
	at := slices.IndexFunc(h.ended, func(e ended) bool { return e.request == asked && e.lastSent == version })
	if at >= 0 && version != "" {
		found := h.ended[at].progress
		h.ended = slices.Delete(h.ended, at, at+1)
		return found
	}
	p := progress{position: version, exact: version == ""}
	p.dropReads()
	if version == "" {
		return p
	}
	var moved set
	for partition, at := range h.movedAt {
		if !request.Newer(version, at) {
			moved.Insert(partition)
		}
	}
	p.given = latest.share.Difference(moved).Union(moved.Difference(latest.share))
	if request.Newer(version, h.sweptAt) {
		p.sweeps = latest.sweeps
	}
	return p
}

func (h *history) end(e ended) { h.ended = append(h.ended[max(len(h.ended)+1-mostEnded, 0):], e) }

func (h *history) expect(e expected) {
	h.expected = slices.DeleteFunc(h.expected, func(e expected) bool { return time.Now().After(e.until) })
	h.expected = append(h.expected, e)
}

// arrive takes a watch for the return of an informer that was expected.
func (h *history) arrive(subject string, now time.Time) {
	at := slices.IndexFunc(h.expected, func(e expected) bool { return e.subject == subject && now.Before(e.until) })
	if at >= 0 {
		h.expected = slices.Delete(h.expected, at, at+1)
	}
}

// renew takes a list, and reports whether a watch was expected for it. An informer whose lists keep failing has its old
// objects for as long as it keeps trying.
func (h *history) renew(subject string, now time.Time) (wasExpected bool) {
	for i, e := range h.expected {
		if e.subject != subject || now.After(e.until) {
			continue
		}
		wasExpected = true
		if e.hasWatched {
			h.expected[i].until = now.Add(longestReconnect)
		}
	}
	return wasExpected
}

// awaits reports whether an informer that has not had a view may be about to open a watch.
func (h *history) awaits(view int, now time.Time) bool {
	return slices.ContainsFunc(h.expected, func(e expected) bool { return e.view < view && now.Before(e.until) })
}
