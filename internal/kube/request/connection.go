package request

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// connection is the one that a context's latest request has used.
type connection struct{ used atomic.Pointer[net.Conn] }

func (c *connection) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { c.used.Store(&info.Conn) },
	})
}

// close ends every request on the connection, so that they all start again on a new one.
func (c *connection) close() {
	used := c.used.Swap(nil)
	if used == nil {
		return
	}
	conn := *used
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn() // TLS would wait to say goodbye.
	}
	_ = conn.Close()
}

// WithTimeout limits requests as context.WithTimeout does. If the time runs out, end also closes their connection.
// All of a program's requests share one, and HTTP/2 takes 45 s to give up on an API server whose machine has died.
func WithTimeout(ctx context.Context, timeout time.Duration) (_ context.Context, end func()) {
	var conn connection
	ctx, cancel := context.WithTimeoutCause(conn.trace(ctx), timeout, errNoAnswer)
	return ctx, func() {
		cancel()
		if errors.Is(context.Cause(ctx), errNoAnswer) {
			conn.close()
		}
	}
}

// errNoAnswer tells a request's own timeout from its caller's. net/http returns it in place of the context's error.
var errNoAnswer error = noAnswer{context.DeadlineExceeded}

type noAnswer struct{ error }

func (e noAnswer) Unwrap() error { return e.error }

// CloseOnTimeout does the same for a client whose calls set their own timeouts.
func CloseOnTimeout(next http.RoundTripper) http.RoundTripper { return closingTransport{next} }

type closingTransport struct{ next http.RoundTripper }

func (t closingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	var conn connection
	response, err := t.next.RoundTrip(req.WithContext(conn.trace(req.Context())))
	deadline, limited := req.Context().Deadline()
	if err != nil && limited && !time.Now().Before(deadline) {
		conn.close()
	}
	return response, err
}

// WrappedRoundTripper keeps client-go from logging, at each timeout, that it cannot cancel the request.
func (t closingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
