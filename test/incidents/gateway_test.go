package incidents

import (
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/signet-k8s/signet/test/testbed"
)

// gateway is an HTTP balancer in front of API servers, which counts one program's requests and can answer some itself.
type gateway struct {
	server   *httptest.Server
	upstream http.Handler
	// front counts the connections.
	front *testbed.Proxy
	ca    []byte

	mu     sync.Mutex
	counts map[string]int
	faults map[string]http.HandlerFunc
}

// newGateway gives each request to any of the API servers.
func (s *site) newGateway(apiServers ...string) *gateway {
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(s.Config)) // The program's token passes through.
	testbed.Must(s.t, err)
	quiet := log.New(io.Discard, "", 0)
	g := &gateway{counts: map[string]int{}, faults: map[string]http.HandlerFunc{}, upstream: &httputil.ReverseProxy{
		Transport: transport, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "https", apiServers[rand.N(len(apiServers))]
		},
	}}
	g.server = httptest.NewUnstartedServer(g)
	g.server.EnableHTTP2, g.server.Config.ErrorLog = true, quiet
	g.server.StartTLS()
	s.t.Cleanup(g.server.Close)
	g.front = s.newProxy(g.server.Listener.Addr().String())
	g.ca, err = cert.EncodeCertificates(g.server.Certificate())
	testbed.Must(s.t, err)
	return g
}

func (g *gateway) route(config *rest.Config) {
	through(g.front)(config)
	config.CAData = g.ca
}

var requestParser = request.RequestInfoFactory{
	APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
}

// sortOf names a request, such as "list secrets". A probe is a list of one object.
func sortOf(r *http.Request) string {
	info, err := requestParser.NewRequestInfo(r)
	switch {
	case err != nil || !info.IsResourceRequest:
		return "discover"
	case r.URL.Query().Get("limit") == "1":
		return "probe " + info.Resource
	default:
		return info.Verb + " " + info.Resource
	}
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	g.counts[sortOf(r)]++
	fault := g.faults[sortOf(r)]
	g.mu.Unlock()
	if fault != nil {
		fault(w, r)
	} else {
		g.upstream.ServeHTTP(w, r)
	}
}

// answer has a handler take one sort of request, or with nil the API server again.
func (g *gateway) answer(sort string, fault http.HandlerFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.faults[sort] = fault
}

// requests counts those of each sort since the last reset.
func (g *gateway) requests() map[string]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.counts)
}

func (g *gateway) reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.counts)
}
