package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// unlistening is a webhook server without its socket.
type unlistening struct{ webhook.Server }

func (unlistening) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func TestCallersAreAskedToLeaveBeforeTheServerStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newDrainingServer(webhook.Options{})
		server.Server = unlistening{server.Server}
		server.Register("/", http.NotFoundHandler())
		askedToClose := func() bool {
			response := httptest.NewRecorder()
			server.mux.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", nil))
			return response.Header().Get("Connection") == "close"
		}
		if askedToClose() {
			t.Error("a running server closes its connections")
		}

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		began, stopped := time.Now(), make(chan error)
		go func() { stopped <- server.Start(ctx) }()
		time.Sleep(drainQuiet / 2)
		if !askedToClose() {
			t.Error("a stopping server keeps its connections")
		}
		if err, took := <-stopped, time.Since(began); err != nil || took != drainQuiet/2+drainQuiet {
			t.Errorf("stopped after %s with %v, want %s after the last request", took, err, drainQuiet)
		}
	})
}
