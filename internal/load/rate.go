package load

import (
	"slices"
	"time"
)

// slotsPerWindow bounds a Rate's memory, however often it is read.
const slotsPerWindow = 16

// Rate is a moving average of an amount each second, such as busy time. It is not safe for concurrent use.
//
// All of the window counts alike. An average that favoured its end would misjudge work that recurs on a timer, by the
// same amount in every round.
type Rate struct {
	// active operations have been counted up to counted, so that a long one does not show only at its end.
	active  int
	counted time.Time
	// pending is the amount since read. slots have the amounts before that, the latest last.
	pending float64
	read    time.Time
	slots   []slot
}

type slot struct{ amount, seconds float64 }

// Add adds an amount.
func (r *Rate) Add(amount float64) { r.pending += amount }

// Run changes the number of operations whose time is being added, and returns that number.
func (r *Rate) Run(change int, now time.Time) int {
	r.pending += float64(r.active) * now.Sub(r.counted).Seconds()
	r.active, r.counted = r.active+change, now
	return r.active
}

// Read returns the average over the last window, or over as much of it as there has been since the first Read.
func (r *Rate) Read(now time.Time, window time.Duration) float64 {
	if r.Run(0, now); !r.read.IsZero() {
		if len(r.slots) == 0 || r.slots[len(r.slots)-1].seconds >= window.Seconds()/slotsPerWindow {
			r.slots = append(r.slots, slot{})
		}
		last := &r.slots[len(r.slots)-1]
		last.amount, last.seconds = last.amount+r.pending, last.seconds+now.Sub(r.read).Seconds()
	}
	r.pending, r.read = 0, now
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
