package ringcache

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Unserved tells a Cache that a resource or a version may have been retired. Until the Rings are compiled
// anew, the server sees none of its objects.
type Unserved chan struct{}

// NewUnserved returns an Unserved that has observed nothing.
func NewUnserved() Unserved { return make(Unserved, 1) }

// Observe wraps the server's transport, and watches for a list or a watch that is answered with 404.
func (u Unserved) Observe(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && response.StatusCode == http.StatusNotFound && (request.URL.Query().Has("watch") || request.URL.Query().Has("limit")) {
			select {
			case u <- struct{}{}:
			default:
			}
		}
		return response, err
	})
}
