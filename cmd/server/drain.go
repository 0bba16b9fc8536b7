package main

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// drainQuiet is how long no request must arrive before the callers are taken to use other replicas.
	drainQuiet = 500 * time.Millisecond
	// drainLimit ends the wait where requests keep coming, as they do with --webhook-url.
	drainLimit = 2 * time.Second
	// hangUpLimit is how long callers get to close their connections after retryElsewhere.
	hangUpLimit = time.Second
)

// retryElsewhere is the last thing written to an idle connection. A caller with no request in flight drops the
// connection. A caller that has just sent a request reads this as the response, and client-go then retries, which it
// would not do if the connection were only closed.
const retryElsewhere = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 0\r\nConnection: close\r\nContent-Length: " +
	"0\r\n\r\n"

// drainer makes a server's callers close their connections before the server stops.
//
// The API server keeps its HTTP/1.1 connections to a Pod that has left the Service, and does not
// retry a call that breaks. Closing one just as a request is sent on it would fail that request.
type drainer struct {
	draining    atomic.Bool
	lastRequest atomic.Pointer[time.Time]

	mu sync.Mutex
	// states has the open connections. Those that were sent retryElsewhere are recorded as StateClosed.
	states map[net.Conn]http.ConnState
}

// newDrainer wraps a server's handler and tracks its connections. The server must not have started.
func newDrainer(server *http.Server) *drainer {
	d, next := &drainer{states: map[net.Conn]http.ConnState{}}, server.Handler
	server.ConnState = d.track
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		d.lastRequest.Store(new(time.Now()))
		if d.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, request)
	})
	return d
}

func (d *drainer) track(conn net.Conn, state http.ConnState) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if state == http.StateClosed {
		delete(d.states, conn)
	} else if d.states[conn] != http.StateClosed {
		d.states[conn] = state
	}
}

// drain returns when the server can be shut down.
func (d *drainer) drain() {
	d.draining.Store(true)
	for began := time.Now(); time.Since(began) < drainLimit; time.Sleep(drainQuiet / 10) {
		if last := d.lastRequest.Load(); last == nil || time.Since(*last) >= drainQuiet {
			break
		}
	}
	for began := time.Now(); d.dismissIdle() > 0 && time.Since(began) < hangUpLimit; {
		time.Sleep(10 * time.Millisecond)
	}
}

// dismissIdle writes retryElsewhere to idle connections, and returns how many that got it are still open. It holds
// the lock throughout, so that no connection starts to serve a request during the write.
func (d *drainer) dismissIdle() (open int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for conn, state := range d.states {
		if (state == http.StateIdle && isHTTP1(conn)) || (state == http.StateNew && soonHTTP1(conn)) {
			_ = conn.SetWriteDeadline(time.Now().Add(hangUpLimit)) // Either call fails only if the caller has gone.
			_, _ = io.WriteString(conn, retryElsewhere)
			d.states[conn] = http.StateClosed
		}
		if d.states[conn] == http.StateClosed {
			open++
		}
	}
	return open
}

// isHTTP1 blocks during a TLS handshake. HTTP/2 needs no draining, because Shutdown sends it a GOAWAY.
func isHTTP1(conn net.Conn) bool {
	state := conn.(*tls.Conn).ConnectionState()
	return state.HandshakeComplete && state.NegotiatedProtocol != "h2"
}

// soonHTTP1 is isHTTP1 with a timeout, so that a slow handshake cannot block the shutdown.
func soonHTTP1(conn net.Conn) bool {
	answer := make(chan bool, 1)
	go func() { answer <- isHTTP1(conn) }()
	select {
	case is := <-answer:
		return is
	case <-time.After(10 * time.Millisecond):
		return false
	}
}

// serve serves until ctx ends, and then drains the server and shuts it down.
func serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	d, stopped := newDrainer(server), make(chan error, 1)
	defer context.AfterFunc(ctx, func() {
		d.drain()
		finishing, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		stopped <- server.Shutdown(finishing)
	})()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}
