//go:build flux

package flux_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// services is the controllers' HTTP proxy. It stands in for the cluster's DNS and Services, so that each
// source-controller can advertise the address that the overlay gives it.
type services struct {
	*httptest.Server
	// backends maps a Service's host to an address on loopback.
	backends sync.Map
	// failed counts the requests that reached no source-controller.
	failed atomic.Int64
}

func newServices(t *testing.T) *services {
	s := &services{}
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			// An unknown host is left with no address, which fails the request.
			backend, _ := s.backends.Load(r.In.Host)
			address, _ := backend.(string)
			r.SetURL(&url.URL{Scheme: "http", Host: address})
		},
		// The client sees a broken connection, as it would with a Service that has no endpoints.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			s.failed.Add(1)
			panic(http.ErrAbortHandler)
		},
	}
	s.Server = httptest.NewServer(proxy)
	t.Cleanup(s.Close)
	return s
}
