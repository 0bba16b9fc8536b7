//go:build chaos

package chaos

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// expiredEvent is how the API server answers a watch from a version that it no longer has.
const expiredEvent = `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","message":"too ` +
	`old resource version","reason":"Expired","code":410}}` + "\n"

// link is one replica's way to the API server: a loopback proxy that can be cut, slowed, or made to
// expire the watches that go through it.
type link struct {
	server *httptest.Server
	proxy  *httputil.ReverseProxy
	// forbidden counts the requests that the API server has refused for want of a right.
	forbidden atomic.Int64
	// harmed counts the requests and pieces of responses that were held, and the watches that were ended.
	harmed atomic.Int64

	mu                               sync.Mutex
	cutUntil, slowUntil, expireUntil time.Time
	lag                              time.Duration
	watches                          map[*http.Request]context.CancelFunc
}

func newLink(apiServer *rest.Config) (*link, error) {
	target, err := url.Parse(apiServer.Host)
	if err != nil {
		return nil, err
	}
	// The replica's own token passes through.
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(apiServer))
	if err != nil {
		return nil, err
	}
	l, quiet := &link{watches: map[*http.Request]context.CancelFunc{}}, log.New(io.Discard, "", 0)
	l.proxy = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: quiet,
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusForbidden {
				l.forbidden.Add(1)
			}
			response.Body = &heldBody{response.Body, func() { l.hold(response.Request.Context()) }}
			return nil
		},
	}
	l.server = httptest.NewUnstartedServer(l)
	l.server.EnableHTTP2, l.server.Config.ErrorLog = true, quiet
	l.server.StartTLS()
	return l, nil
}

// through returns credentials that reach the API server by this link.
func (l *link) through(direct *rest.Config) (*rest.Config, error) {
	ca, err := cert.EncodeCertificates(l.server.Certificate())
	return &rest.Config{
		Host: l.server.URL, BearerToken: direct.BearerToken, TLSClientConfig: rest.TLSClientConfig{CAData: ca},
	}, err
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.hold(r.Context())
	if query := r.URL.Query(); query.Get("watch") == "true" {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		r = r.WithContext(ctx)

		l.mu.Lock()
		expiring := time.Now().Before(l.expireUntil)
		l.watches[r] = cancel
		l.mu.Unlock()
		defer l.change(func() { delete(l.watches, r) })

		if expiring && query.Get("resourceVersion") != "" && query.Get("sendInitialEvents") != "true" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, expiredEvent)
			return
		}
	}
	l.proxy.ServeHTTP(w, r)
}

// hold keeps a request, or a piece of a response, for as long as the link's state demands.
func (l *link) hold(ctx context.Context) {
	l.mu.Lock()
	wait := time.Until(l.cutUntil)
	if time.Now().Before(l.slowUntil) {
		wait = max(wait, l.lag)
	}
	l.mu.Unlock()
	if wait > 0 {
		l.harmed.Add(1)
	}
	sleep(ctx, wait)
}

func (l *link) change(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// cut lets nothing pass in either direction, and tells neither side.
func (l *link) cut(span time.Duration) { l.change(func() { l.cutUntil = time.Now().Add(span) }) }

func (l *link) slow(lag, span time.Duration) {
	l.change(func() { l.lag, l.slowUntil = lag, time.Now().Add(span) })
}

// expireWatches ends the open watches, and for a while refuses to resume any.
func (l *link) expireWatches(span time.Duration) {
	l.change(func() {
		l.expireUntil = time.Now().Add(span)
		for _, cancel := range l.watches {
			cancel()
			l.harmed.Add(1)
		}
	})
}

type heldBody struct {
	io.ReadCloser
	hold func()
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.hold()
	}
	return n, err
}

// sleep reports whether ctx is still live.
func sleep(ctx context.Context, span time.Duration) bool {
	if span > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(span):
		}
	}
	return ctx.Err() == nil
}
