package launcher

import "time"

const (
	// longReconcile is the shortest time for which events are held back. A reconcile that takes longer counts as long.
	longReconcile = 2 * time.Second
	// longestHold limits how long the whole share waits for the sake of a move.
	longestHold = time.Minute
)

// hold decides when a child gets no events, so that even a busy one becomes idle. It must go on serving, so that is for
// only a part of the time. The zero value has not begun.
type hold struct {
	began        time.Time
	span, oldest time.Duration
}

// isOn takes the age of the child's oldest reconcile.
func (h *hold) isOn(now time.Time, oldest time.Duration) bool {
	// One long reconcile has ended while another runs. If they keep overlapping, a hold must outlast one.
	if oldest < h.oldest && oldest > longReconcile {
		h.span = min(2*h.oldest, longestHold)
	}
	h.span, h.oldest = max(h.span, longReconcile), oldest
	if oldest > h.span {
		return false // Nothing would hurry it.
	}
	if now.Sub(h.began) >= h.span+max(h.span, 3*longReconcile) {
		h.began = now
	}
	return now.Sub(h.began) < h.span
}
