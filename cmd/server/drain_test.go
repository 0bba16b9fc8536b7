package main

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/signet-k8s/signet/test/testbed"
)

// replica is a server that answers with its name.
type replica struct {
	address string
	stop    func()
	stopped chan error
}

func startReplica(t *testing.T, name string, pair tls.Certificate) replica {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	r := replica{listener.Addr().String(), stop, make(chan error, 1)}
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
	go func() {
		r.stopped <- serve(ctx, &http.Server{
			Handler: answer, TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}},
		}, listener)
	}()
	return r
}

// slowLink can keep what the server sends from the caller until the caller has sent something itself.
type slowLink struct {
	net.Conn
	holding       atomic.Bool
	held, crossed chan struct{}
}

func (l *slowLink) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if l.holding.Load() {
		close(l.held)
		<-l.crossed
	}
	return n, err
}

func (l *slowLink) Write(p []byte) (int, error) {
	if l.holding.Swap(false) {
		defer close(l.crossed)
	}
	return l.Conn.Write(p)
}

// rollout has a caller like the API server's, with a connection to an old replica that has left the Service.
func rollout(t *testing.T) (old replica, link *slowLink, call func() string) {
	chain, key, err := cert.GenerateSelfSignedCertKey("webhook", nil, nil)
	testbed.Must(t, err)
	pair, err := tls.X509KeyPair(chain, key)
	testbed.Must(t, err)
	old, successor := startReplica(t, "old", pair), startReplica(t, "new", pair)
	link = &slowLink{held: make(chan struct{}), crossed: make(chan struct{})}

	caller, err := rest.UnversionedRESTClientFor(&rest.Config{
		Host: "https://webhook", QPS: -1, TLSClientConfig: rest.TLSClientConfig{
			CAData: chain, NextProtos: []string{"http/1.1"},
		},
		ContentConfig: rest.ContentConfig{GroupVersion: &schema.GroupVersion{}, NegotiatedSerializer: scheme.Codecs},
		Proxy:         http.ProxyURL(nil),
		Dial: func(_ context.Context, network, _ string) (_ net.Conn, err error) {
			if link.Conn != nil {
				return net.Dial(network, successor.address)
			}
			link.Conn, err = net.Dial(network, old.address)
			return link, err
		},
	})
	testbed.Must(t, err)
	call = func() string {
		t.Helper()
		answer, err := caller.Post().Body([]byte("{}")).DoRaw(t.Context())
		testbed.Must(t, err)
		return string(answer)
	}
	testbed.Equal(t, "the replica that answers", call()+call(), "oldold")
	return old, link, call
}

func TestABusyCallerIsAskedToLeave(t *testing.T) {
	old, _, call := rollout(t)
	old.stop()
	testbed.Eventually(t, func() error { return testbed.Contains(call(), "new") })
	testbed.Must(t, <-old.stopped)
}

func TestARequestThatCrossesTheCloseIsSentAgain(t *testing.T) {
	old, link, call := rollout(t)
	link.holding.Store(true)
	old.stop()
	<-link.held
	testbed.Equal(t, "the replica that answers", call(), "new")
	testbed.Must(t, <-old.stopped)
}
