//go:build chaos

package chaos

import (
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// service stands in for the webhook's Service. It gives each new connection to a server that passed
// its last readiness probe, and leaves open connections where they are.
type service struct {
	net.Listener

	mu    sync.Mutex
	ready map[string]bool
}

func newService() (*service, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &service{Listener: listener, ready: map[string]bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(conn)
		}
	}()
	return s, nil
}

func (s *service) endpoints() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.ready))
}

func (s *service) forward(caller net.Conn) {
	defer caller.Close()
	endpoints := s.endpoints()
	if len(endpoints) == 0 {
		return
	}
	server, err := net.Dial("tcp", endpoints[rand.N(len(endpoints))])
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, caller)
	}()
	_, _ = io.Copy(caller, server)
}

// follow probes one server until ctx ends.
func (s *service) follow(ctx context.Context, webhookAddress, probeAddress string) {
	defer s.set(webhookAddress, false)
	prober := &http.Client{Timeout: time.Second}
	for sleep(ctx, 500*time.Millisecond) {
		response, err := prober.Get("http://" + probeAddress + "/readyz")
		if err == nil {
			_ = response.Body.Close()
		}
		s.set(webhookAddress, err == nil && response.StatusCode == http.StatusOK)
	}
}

func (s *service) set(address string, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready[address] = true
	if !ready {
		delete(s.ready, address)
	}
}
