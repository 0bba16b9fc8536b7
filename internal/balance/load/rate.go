package load

import (
	"slices"
	"time"
)

// Amounts that lie closer together than this part of the window are kept as one, which bounds a Rate's memory.
const slotsPerWindow = 16

// Rate is a moving average of an amount each second, such as busy time. It is not safe for concurrent use.
//
// All of the window counts alike. An average that favoured its end would misjudge work that recurs on a timer, by the
// same amount in every round.
type Rate struct {
	// active operations have been counted up to counted, so that a long one does not show only at its end.
	active  int
	counted time.Time
	// pending is what was added since counted. slots have the amounts before that, the latest last.
	pending float64
	slots   []slot
	// window is that of the last Read. Nothing is kept before the first.
	window time.Duration
}

// slot is an amount that is taken to be spread evenly over its seconds.
type slot struct{ amount, seconds float64 }

// Add adds an amount, at some time between the last call of Run or Read and the next.
func (r *Rate) Add(amount float64) { r.pending += amount }

// Run changes the number of operations whose time is being added, and returns that number.
func (r *Rate) Run(change int, now time.Time) int {
	if r.window > 0 {
		seconds := now.Sub(r.counted).Seconds()
		if len(r.slots) == 0 || r.slots[len(r.slots)-1].seconds+seconds > r.window.Seconds()/slotsPerWindow {
			r.slots = append(r.slots, slot{})
		}
		last := &r.slots[len(r.slots)-1]
		last.amount, last.seconds = last.amount+r.pending+float64(r.active)*seconds, last.seconds+seconds
	}
	r.active, r.counted, r.pending = r.active+change, now, 0
	return r.active
}

// Read returns the average over the last window, or over as much of it as there has been since the first Read.
func (r *Rate) Read(now time.Time, window time.Duration) float64 {
	r.Run(0, now)
	r.window = window
	var sum slot
	for i, s := range slices.Backward(r.slots) {
		if left := window.Seconds() - sum.seconds; s.seconds > left {
			r.slots = slices.Delete(r.slots, 0, i)
			return (sum.amount + s.amount*left/s.seconds) / window.Seconds()
		}
		sum.amount, sum.seconds = sum.amount+s.amount, sum.seconds+s.seconds
	}
	if sum.seconds == 0 {
		return 0
	}
	return sum.amount / sum.seconds
}
