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
	// drainQuiet is how long without a request shows that the callers have moved on.
	drainQuiet = 500 * time.Millisecond
	// drainLimit ends the wait where requests keep coming, as they do with --webhook-url.
	drainLimit = 2 * time.Second
	// hangUpLimit is the time that callers get to close the connections that they have been told to.
	hangUpLimit = time.Second
)

// retryElsewhere is the last thing written to an idle connection. A caller with no request on its way
// drops the connection. One whose request has crossed it takes it for the answer, and client-go then
// sends that request again, which it would not do after a bare close.
const retryElsewhere = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 0\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

// drainer has a server's callers close their connections before it stops.
//
// The API server keeps its HTTP/1.1 connections to a Pod that has left the Service, and does not
// retry a call that breaks. Closing one just as a request is sent on it would fail that request.
type drainer struct {
	draining    atomic.Bool
	lastRequest atomic.Pointer[time.Time]

	mu sync.Mutex
	// states has the open connections. One that has been told to go is in StateClosed.
	states map[net.Conn]http.ConnState
}

// newDrainer hooks into a server that has yet to start.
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

// dismissIdle writes retryElsewhere where no request is being served, and returns how many connections
// that have had it are still open. The lock keeps a request from being served in the middle of that.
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

// isHTTP1 waits for a handshake that is under way. HTTP/2 has a polite way to close, which Shutdown uses.
func isHTTP1(conn net.Conn) bool {
	state := conn.(*tls.Conn).ConnectionState()
	return state.HandshakeComplete && state.NegotiatedProtocol != "h2"
}

// soonHTTP1 is isHTTP1 for a connection whose caller could drag the handshake out.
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
