package partitioncache

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	// conversionMemory is longer than the API server's longest Retry-After for a resource that it cannot load.
	conversionMemory = 45 * time.Second
	// loadingTime is how long any resource may be loading, as it is after an edit of its CRD.
	loadingTime = 5 * time.Second
)

// refusal is a run of failed requests for one path.
type refusal struct {
	first, last           time.Time
	forbidden, conversion bool
}

// AwaitsConversion reports whether all that holds the cache up may be a conversion webhook that does not answer.
func (c *Cache) AwaitsConversion() bool {
	awaits := false
	for _, r := range c.refusals.Select(func(r refusal) bool { return time.Since(r.last) < conversionMemory }) {
		if r.forbidden {
			return false
		}
		awaits = awaits || r.conversion
	}
	return awaits
}

// observeConversions is in the transport because client-go repeats a request that gets 429 for minutes before it fails.
func (c *Cache) observeConversions(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		if response.StatusCode == http.StatusOK {
			c.refusals.Delete(req.URL.Path)
			return response, nil
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return nil, err
		}
		c.refusals.Update(req.URL.Path, func(r refusal) refusal { return r.next(response.StatusCode, body, time.Now()) })
		buffered := *response
		buffered.Body = io.NopCloser(bytes.NewReader(body))
		return &buffered, nil
	})
}

func (r refusal) next(code int, body []byte, now time.Time) refusal {
	first := cmp.Or(r.first, now)
	cannotLoad := bytes.Contains(body, []byte("storage is (re)initializing")) && now.Sub(first) > loadingTime
	return refusal{
		first: first, last: now, forbidden: code == http.StatusForbidden,
		conversion: cannotLoad || bytes.Contains(body, []byte("conversion webhook")),
	}
}
