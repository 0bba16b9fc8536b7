package partitioncache

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// conversionMemory is longer than the API server's longest Retry-After for a resource that it cannot load.
const conversionMemory = 45 * time.Second

// AwaitsConversion reports whether a recent request has failed for what may be a conversion webhook that does not answer.
func (c *Cache) AwaitsConversion() bool {
	last := c.conversionFailed.Load()
	return last != nil && time.Since(*last) < conversionMemory
}

// observeConversions is in the transport because client-go repeats a request that gets 429 for minutes before it fails.
func (c *Cache) observeConversions(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err != nil || (response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusInternalServerError) {
			return response, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return nil, err
		}
		if bytes.Contains(body, []byte("conversion webhook")) || bytes.Contains(body, []byte("storage is (re)initializing")) {
			c.conversionFailed.Store(new(time.Now()))
		}
		buffered := *response
		buffered.Body = io.NopCloser(bytes.NewReader(body))
		return &buffered, nil
	})
}
