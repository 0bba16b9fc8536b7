package main

import (
	"bytes"
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// failWhileLoading keeps client-go from repeating, for minutes, a request for a resource that the API server cannot
// load, as when its conversion webhook is broken. The caller would take the silence for a dead connection, and close
// the one that all resources share.
//
// Any resource loads for a moment after an edit of its CRD. The API server then asks for a pause of one second, which
// is left to client-go.
func failWhileLoading(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err != nil || response.StatusCode != http.StatusTooManyRequests || response.Header.Get("Retry-After") == "1" {
			return response, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return nil, err
		}
		if bytes.Contains(body, []byte("storage is (re)initializing")) {
			response.Header.Del("Retry-After")
		}
		buffered := *response
		buffered.Body = io.NopCloser(bytes.NewReader(body))
		return &buffered, nil
	})
}
