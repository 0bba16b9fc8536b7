package main

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const (
	// drainQuiet is how long without a request shows that the callers have moved on.
	drainQuiet = 500 * time.Millisecond
	// drainLimit ends the wait where requests keep coming, as they do with --webhook-url.
	drainLimit = 2 * time.Second
)

// drainingServer asks its callers to close their connections before it stops.
//
// The API server keeps its HTTP/1.1 connections to a Pod that has left the Service, and does not
// retry a call. Closing one just as a request is sent on it would fail that request.
type drainingServer struct {
	webhook.Server
	mux         *http.ServeMux
	draining    atomic.Bool
	lastRequest atomic.Pointer[time.Time]
}

func newDrainingServer(opts webhook.Options) *drainingServer {
	opts.WebhookMux = http.NewServeMux()
	return &drainingServer{Server: webhook.NewServer(opts), mux: opts.WebhookMux}
}

// Register spares each request controller-runtime's metrics. Signet has its own, by Ring.
func (s *drainingServer) Register(path string, handler http.Handler) {
	s.mux.Handle(path, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		s.lastRequest.Store(new(time.Now()))
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, request)
	}))
}

func (s *drainingServer) Start(ctx context.Context) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		defer stop()
		s.draining.Store(true)
		for began := time.Now(); time.Since(began) < drainLimit; time.Sleep(drainQuiet / 10) {
			if last := s.lastRequest.Load(); last == nil || time.Since(*last) >= drainQuiet {
				return
			}
		}
	})()
	return s.Server.Start(serving)
}
