package health_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/signet-k8s/signet/test/testbed"
)

// relay stands for the webhook's Service.
type relay struct {
	address string

	mu     sync.Mutex
	target string
	open   []net.Conn
}

func startRelay() (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{address: listener.Addr().String()}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.connect(conn)
		}
	}()
	return r, nil
}

// connect leaves the caller without an answer while there is no target, as a firewall does.
func (r *relay) connect(caller net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = append(r.open, caller)
	if r.target == "" {
		return
	}
	callee, err := net.Dial("tcp", r.target)
	if err != nil {
		_ = caller.Close()
		return
	}
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pass(caller, callee)
	go pass(callee, caller)
}

// leadTo also cuts the connections that are open.
func (r *relay) leadTo(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.open {
		_ = conn.Close()
	}
	r.target, r.open = target, nil
}

// apiProxy passes a server's requests on to the API server, unless a fault answers them.
type apiProxy struct {
	kubeconfig string
	forward    http.Handler
	fault      atomic.Pointer[fault]
	// ringWatches, while it is locked, holds back what the API server says of Rings.
	ringWatches sync.RWMutex
}

type fault struct {
	matches func(path string) bool
	answer  http.HandlerFunc
	fired   atomic.Int32
}

func startAPIProxy(ctx context.Context) (*apiProxy, error) {
	config, err := cluster.ServiceAccount(ctx, testbed.Namespace, "signet-server")
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	p := &apiProxy{forward: forward}
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0) // It would log every watch that ends.
	forward.Transport, err = rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	forward.ModifyResponse = func(response *http.Response) error {
		if strings.HasSuffix(response.Request.URL.Path, "/rings") {
			response.Body = heldBody{response.Body, &p.ringWatches}
		}
		return nil
	}
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if f := p.fault.Load(); f != nil && f.matches(request.URL.Path) {
			f.fired.Add(1)
			f.answer(w, request)
			return
		}
		forward.ServeHTTP(w, request)
	}))
	ca, err := cert.EncodeCertificates(front.Certificate())
	if err != nil {
		return nil, err
	}
	p.kubeconfig, err = cluster.WriteKubeconfig(&rest.Config{
		Host: front.URL, TLSClientConfig: rest.TLSClientConfig{CAData: ca},
	})
	return p, err
}

type heldBody struct {
	io.ReadCloser
	hold *sync.RWMutex
}

func (b heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.hold.RLock()
	defer b.hold.RUnlock()
	return n, err
}

// inject has a fault answer until end is called, which fails the test unless it has.
func (p *apiProxy) inject(t *testing.T, matches func(path string) bool, answer http.HandlerFunc) (end func()) {
	f := &fault{matches: matches, answer: answer}
	p.fault.Store(f)
	t.Cleanup(func() { p.fault.Store(nil) })
	return func() {
		t.Helper()
		p.fault.Store(nil)
		if f.fired.Load() == 0 {
			t.Fatal("the fault never fired")
		}
	}
}

func unavailable(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "out of order", http.StatusServiceUnavailable)
}
