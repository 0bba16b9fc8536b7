package balance

import "time"

// These let the simulation of load plant bugs.
var Tolerance, Significance, RoundShare = &tolerance, &significance, &roundShare

// ForgetLastRound makes a round due.
func (h *History) ForgetLastRound() { h.costs.lastRound = time.Time{} }
