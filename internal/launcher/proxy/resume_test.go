package proxy

import (
	"testing"
	"time"
)

func TestAnInformerIsAwaitedForAsLongAsItKeepsListing(t *testing.T) {
	now := time.Now()
	var h history
	h.expect(expected{subject: "informer", until: now.Add(listToWatch), hasWatched: true})
	h.expect(expected{subject: "only listed", until: now.Add(listToWatch)})
	h.arrive("another", now)
	for range 5 {
		h.renew("informer", now)
		h.renew("only listed", now)
		now = now.Add(time.Minute)
		if !h.awaits(1, now) || h.awaits(0, now) {
			t.Fatalf("with %+v, only a later view should wait", h.expected)
		}
	}
	if h.awaits(1, now.Add(longestReconnect)) {
		t.Error("an informer that has stopped trying is awaited")
	}
	h.arrive("informer", now)
	if h.awaits(1, now) {
		t.Errorf("%+v is awaited after the informer's return", h.expected)
	}
}
