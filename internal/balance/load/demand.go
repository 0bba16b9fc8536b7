package load

import "time"

// queueDeadline is the time in which a controller should be able to clear its queue.
const queueDeadline = time.Minute

// Backlog returns how many workers it would take to clear a queue within a minute. busy and passes are the controller's
// rates over the window. A pass can outlast the window, so at least one is taken to have been in it.
func Backlog(queued, busy, passes float64, window time.Duration) float64 {
	each := busy / max(passes, 1/window.Seconds())
	return queued * min(each, queueDeadline.Seconds()) / queueDeadline.Seconds()
}
