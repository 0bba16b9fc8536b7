package inflight

import (
	"context"
	"net/http"
	"time"
)

// Fence returns a transport that refuses writes with [ErrFenced] unless their Lease is valid. The
// check is in the transport so that it covers every verb, and a retry after a long wait.
func (t *Tracker) Fence(next http.RoundTripper) http.RoundTripper { return fencedTransport{t, next} }

type fencedTransport struct {
	tracker *Tracker
	next    http.RoundTripper
}

func (f fencedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet && !f.tracker.mayWrite(req.Context()) {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, ErrFenced
	}
	return f.next.RoundTrip(req)
}

// mayWrite reports whether a write that was made under ctx may be sent.
func (t *Tracker) mayWrite(ctx context.Context) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if w, ok := ctx.Value(workKey{}).(*work); ok {
		// A goroutine that outlives its reconcile may write until the partition is taken away or the object is drained.
		return w.lease.Valid(now) &&
			(t.running[w] || (w.lease.Granted().Has(w.partition) && !t.barriers[w.key].blocks(w.version)))
	}
	// A request that names no work could come from any reconcile, so none may be left from an earlier Lease.
	for l := range t.busy {
		if l != t.lease {
			return false
		}
	}
	return t.lease != nil && t.lease.Valid(now) && (!t.lease.forElection || !t.lease.Held().IsEmpty())
}
