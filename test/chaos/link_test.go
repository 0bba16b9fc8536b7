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
	"path"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/signet-k8s/signet/test/testbed"
)

// expiredEvent is how the API server answers a watch from a version that it no longer has.
const expiredEvent = `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","message":"too ` +
	`old resource version","reason":"Expired","code":410}}` + "\n"

// link is one replica's way to the API server: a loopback proxy that can be cut, slowed, or made to
// expire the watches that go through it, or to lag behind etcd.
type link struct {
	// front takes the replica's connections, and passes them to server.
	front  *testbed.Proxy
	server *httptest.Server
	proxy  *httputil.ReverseProxy
	// forbidden counts the requests that the API server has refused for want of a right.
	forbidden atomic.Int64
	// harmed counts the requests and pieces of responses that were held, and the watches that were ended.
	harmed atomic.Int64
	// withheld counts the lists and pieces of watches that a lag has kept back.
	withheld atomic.Int64

	mu                               sync.Mutex
	cutUntil, slowUntil, expireUntil time.Time
	lag                              time.Duration
	watches                          map[*http.Request]context.CancelFunc
	// stale has, by the address of a connection, the resource that lags on it.
	stale map[string]string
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
	l := &link{watches: map[*http.Request]context.CancelFunc{}, stale: map[string]string{}}
	quiet := log.New(io.Discard, "", 0)
	l.proxy = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: quiet,
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusForbidden {
				l.forbidden.Add(1)
			}
			response.Body = &heldBody{response.Body, l, response.Request}
			return nil
		},
	}
	l.server = httptest.NewUnstartedServer(l)
	l.server.EnableHTTP2, l.server.Config.ErrorLog = true, quiet
	l.server.StartTLS()
	l.front, err = testbed.NewProxy(l.server.Listener.Addr().String())
	return l, err
}

// through returns credentials that reach the API server by this link.
func (l *link) through(direct *rest.Config) (*rest.Config, error) {
	ca, err := cert.EncodeCertificates(l.server.Certificate())
	return &rest.Config{
		Host: "https://" + l.front.Address(), BearerToken: direct.BearerToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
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
	} else if l.withholds(r) {
		<-r.Context().Done()
		return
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

// lagBehind makes the connections that now have a watch act as an API server does that has lost etcd for one resource.
// Its watches stay open but send nothing, and its lists hang.
func (l *link) lagBehind(resource string) {
	l.change(func() {
		for watch := range l.watches {
			l.stale[watch.RemoteAddr] = resource
		}
	})
}

func (l *link) withholds(r *http.Request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	stale := l.stale[r.RemoteAddr] == path.Base(r.URL.Path)
	if stale {
		l.withheld.Add(1)
	}
	return stale
}

type heldBody struct {
	io.ReadCloser
	link    *link
	request *http.Request
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n == 0 {
		return 0, err
	}
	b.link.hold(b.request.Context())
	if b.request.URL.Query().Has("watch") && b.link.withholds(b.request) {
		return 0, err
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
