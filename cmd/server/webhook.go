package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/signet-k8s/signet/internal/webhook/certs"
)

// webhookServer is a webhook.Server, which a manager starts first and stops last. It replaces controller-runtime's,
// which does not expose its connections and so cannot be drained.
type webhookServer struct {
	http    *http.Server
	mux     *http.ServeMux
	started atomic.Bool
}

func newWebhookServer(opts *options, certWatcher *certs.Watcher) (webhook.Server, error) {
	config := &tls.Config{GetCertificate: certWatcher.GetCertificate}
	if opts.webhookClientCA != "" {
		pool, err := cert.NewPool(opts.webhookClientCA)
		if err != nil {
			return nil, fmt.Errorf("--webhook-client-ca-file: %w", err)
		}
		config.ClientCAs, config.ClientAuth = pool, tls.RequireAndVerifyClientCert
	}
	mux := http.NewServeMux()
	return &webhookServer{mux: mux, http: &http.Server{
		Addr: opts.webhookAddress, Handler: mux, TLSConfig: config,
		ReadHeaderTimeout: 32 * time.Second,
		// The API server closes idle connections after 90 seconds. Closing one earlier could race with a request.
		IdleTimeout: 2 * time.Minute,
		// By default each connection can buffer two megabytes before the handler has counted them against its budget.
		HTTP2: &http.HTTP2Config{
			MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerStream: 64 << 10, MaxReceiveBufferPerConnection: 1 << 20,
		},
	}}, nil
}

func (s *webhookServer) Start(ctx context.Context) error {
	listener, err := net.Listen("tcp", s.http.Addr)
	if err != nil {
		return fmt.Errorf("--webhook-bind-address: %w", err)
	}
	s.started.Store(true)
	return serve(ctx, s.http, listener)
}

func (s *webhookServer) StartedChecker() healthz.Checker {
	return func(*http.Request) error {
		if !s.started.Load() {
			return errors.New("the webhook is not listening yet")
		}
		return nil
	}
}

func (s *webhookServer) Register(path string, handler http.Handler) { s.mux.Handle(path, handler) }
func (s *webhookServer) WebhookMux() *http.ServeMux                 { return s.mux }
func (*webhookServer) NeedLeaderElection() bool                     { return false }
