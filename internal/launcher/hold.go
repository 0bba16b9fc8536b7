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
	began time.Time
	span  time.Duration
}

// isOn takes for how long the launcher has waited for idleness, and the age of the child's oldest reconcile.
func (h *hold) isOn(now time.Time, waited, oldest time.Duration) bool {
	if oldest > longReconcile && oldest+time.Second > waited {
		return false // It began before the wait, and nothing would hurry it.
	}
	// If long reconciles keep coming, a hold must outlast one.
	h.span = min(max(h.span, longReconcile, 2*oldest), longestHold)
	if now.Sub(h.began) >= h.span+max(h.span, 3*longReconcile) {
		h.began = now
	}
	return now.Sub(h.began) < h.span
}
