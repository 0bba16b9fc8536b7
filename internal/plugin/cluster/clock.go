package cluster

import (
	"net/http"
	"sync/atomic"
	"time"
)

// clock tells the API server's time, from the Date of its answers. Members' clocks are closer to
// that than to a laptop's. Date is cut to whole seconds, so it runs up to a second slow.
type clock struct{ offset atomic.Int64 }

func (c *clock) now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

func (c *clock) watch(next http.RoundTripper) http.RoundTripper { return dateReader{c, next} }

type dateReader struct {
	clock *clock
	next  http.RoundTripper
}

func (d dateReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			d.clock.offset.Store(int64(time.Until(date)))
		}
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport, to cancel a request.
func (d dateReader) WrappedRoundTripper() http.RoundTripper { return d.next }
