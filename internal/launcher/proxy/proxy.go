// Package proxy stands between the launcher's child and the API server. It shows the child only its share of the Ring's
// resources, changes that share under its running watches, and refuses its writes once the Lease has run out. All else
// streams through unread.
package proxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/apipath"
	"github.com/signet-k8s/signet/internal/member/selfstamp"
)

// Options configure a Proxy. Config, Mapper and Fence are required.
type Options struct {
	Config *rest.Config
	Mapper meta.RESTMapper
	// Fence wraps a transport so that it refuses writes without a valid Lease.
	Fence func(http.RoundTripper) http.RoundTripper
	// Filters is false for a child that selects its share itself.
	Filters bool
	// Forgets is set if the child only drops an object that vanishes, so that Session.Forget may be used.
	Forgets bool
	// ElectionLease names the child's leader-election Lease. The default is a guess, and NoLease is none.
	ElectionLease string
}

// Proxy has what all runs of the child share.
type Proxy struct {
	opts        Options
	upstream    *url.URL
	transport   http.RoundTripper
	objects     metadata.Interface
	certificate tls.Certificate
	authority   []byte
}

// New returns a Proxy that does not listen yet.
func New(opts Options) (*Proxy, error) {
	p := &Proxy{opts: opts}
	var err error
	p.upstream, _, err = rest.DefaultServerUrlFor(opts.Config)
	if err != nil {
		return nil, err
	}
	p.transport, err = transportFor(opts.Config)
	if err != nil {
		return nil, err
	}
	p.objects, err = metadata.NewForConfig(opts.Config)
	if err != nil {
		return nil, err
	}
	p.certificate, p.authority, err = newCertificate()
	return p, err
}

// transportFor uses HTTP/1.1 for a request that upgrades its connection, as exec does.
func transportFor(config *rest.Config) (http.RoundTripper, error) {
	usual, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	upgrading, err := rest.TransportFor(config)
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if req.Header.Get("Upgrade") != "" {
			return upgrading.RoundTrip(req)
		}
		return usual.RoundTrip(req)
	}), err
}

// Session serves one run of the child, on loopback. It has a token of its own, because other containers share loopback.
type Session struct {
	*Proxy
	scope   Scope
	address *net.TCPAddr
	token   string
	server  *http.Server
	pass    *httputil.ReverseProxy
	// feeds has the Ring's resources, unless the child filters them itself.
	feeds    map[schema.GroupResource]*feed
	moves    moves
	election election
	children children
	outside  outside
	arrived  atomic.Bool
	// conflicted is when the API server last refused a write for a conflict.
	conflicted atomic.Pointer[time.Time]
}

// Open starts a Session in which the child has a share.
func (p *Proxy) Open(scope Scope, share v1alpha1.PartitionSet) (*Session, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Session{Proxy: p, scope: scope, address: listener.Addr().(*net.TCPAddr), token: rand.Text()}
	s.feeds = map[schema.GroupResource]*feed{}
	if p.opts.Filters {
		for _, res := range scope.resources {
			s.feeds[res.name] = newFeed(scope, res, share, p.opts.Forgets)
		}
	}
	s.children = newChildren(p, scope, &s.moves)
	s.election.name, s.election.guesses = p.opts.ElectionLease, p.opts.Filters
	quiet := log.New(io.Discard, "", 0)
	s.pass = &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(p.upstream) },
		Transport: p.opts.Fence(promhttp.RoundTripperFunc(s.send)), FlushInterval: -1, ErrorLog: quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
	}
	s.server = &http.Server{
		Handler: s, ErrorLog: quiet, ReadHeaderTimeout: time.Minute,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{p.certificate}, MinVersion: tls.VersionTLS12},
	}
	go func() { _ = s.server.ServeTLS(listener, "", "") }() // If it ends early, the child cannot work.
	return s, nil
}

// Close ends every request of the Session.
func (s *Session) Close() { _ = s.server.Close() }

// Arrived reports whether the child has made a request.
func (s *Session) Arrived() bool { return s.arrived.Load() }

func (s *Session) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if subtle.ConstantTimeCompare([]byte(req.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
		fail(w, apierrors.NewUnauthorized("signet-run takes only the token that it gave to its child"))
		return
	}
	s.arrived.Store(true)
	req.Header.Del("Authorization")
	target, _ := apipath.Parse(req.URL.Path)
	s.outside.note(req, target, s.scope)
	f := s.feeds[target.Resource]
	switch {
	case f == nil && s.election.covers(req, target):
		s.election.serve(w, req, target, s.get)
	case f == nil || req.Method != http.MethodGet || target.Name != "":
		s.pass.ServeHTTP(w, req)
	case strings.Contains(req.URL.Path, "/"+target.Version+"/watch/"):
		fail(w, apierrors.NewBadRequest("signet-run does not serve the deprecated /watch/ paths: use ?watch=true"))
	case isWatch(req.URL.Query()):
		f.watch(w, req, s.get)
	default:
		f.list(w, req, s.pass)
	}
}

// isWatch reads the parameter as the API server does.
func isWatch(query url.Values) bool {
	return query.Has("watch") && query.Get("watch") != "0" && !strings.EqualFold(query.Get("watch"), "false")
}

func isTrue(text string) bool {
	value, _ := strconv.ParseBool(text)
	return value
}

// send keeps the labels that the child has copied from a parent out of templates and selectors.
func (s *Session) send(req *http.Request) (*http.Response, error) {
	target, isResource := apipath.Parse(req.URL.Path)
	// A child with a selector has it for every kind, and so may need those labels on its Pods.
	sign, cleans := s.scope.ring+"."+v1alpha1.Domain, s.opts.Filters && isResource
	if _, listed := s.scope.find(target.Resource); !listed && strings.Contains(req.URL.RawQuery, sign) && cleans {
		req = selfstamp.WithoutTermsInQuery(s.scope.ring, req)
	}
	if req.Method == http.MethodGet {
		return s.transport.RoundTrip(req)
	}
	if cleans && selfstamp.MayHaveCopies(req, target) {
		var err error
		req, err = selfstamp.LeaveOut(req, selfstamp.ReadStored(s.transport, req), sign)
		if err != nil {
			return nil, err
		}
	}
	response, err := s.children.send(req, target)
	if err == nil && response.StatusCode == http.StatusConflict {
		s.conflicted.Store(new(time.Now()))
	}
	return response, err
}

// getter reads a path of the API server, with the headers of one of the child's requests.
type getter func(ctx context.Context, path string, query url.Values, header http.Header) (*http.Response, error)

func (s *Session) get(ctx context.Context, path string, query url.Values, header http.Header) (*http.Response, error) {
	address := s.upstream.JoinPath(path)
	address.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header = header.Clone()
	// The response is read here, and so must be neither compressed nor a WebSocket.
	for _, name := range []string{"Accept-Encoding", "Connection", "Upgrade"} {
		req.Header.Del(name)
	}
	return s.transport.RoundTrip(req)
}

// fail answers as the API server would.
func fail(w http.ResponseWriter, err error) {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		failure = apierrors.NewServiceUnavailable("signet-run: " + err.Error())
	}
	status := failure.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	writeJSON(w, int(status.Code), status)
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The child has gone.
}

// relay passes on a response that the proxy has asked for itself.
func relay(w http.ResponseWriter, response *http.Response) {
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}
