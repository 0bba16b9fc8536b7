//go:build bench

package limits

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/internal/testbed"
)

// The coordinator's first write of a table, and the provisioner's first of a configuration, hang.
func TestTheServerOutlivesRequestsThatAreNeverAnswered(t *testing.T) {
	config, err := cluster.ServiceAccount(t.Context(), testbed.Namespace, "signet-server")
	testbed.Must(t, err)
	target, err := url.Parse(config.Host)
	testbed.Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval = -1
	forward.Transport, err = rest.TransportFor(config)
	testbed.Must(t, err)

	s := cluster.NewScope(t)
	var table, configuration atomic.Bool
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		writes := func(path string) bool {
			return request.Method != http.MethodGet && strings.Contains(request.URL.Path, path)
		}
		if (writes("/rings/"+s.Name) && !table.Swap(true)) || (writes("/mutatingwebhookconfigurations") && request.Method == http.MethodPost && !configuration.Swap(true)) {
			_, _ = io.Copy(io.Discard, request.Body)
			<-request.Context().Done()
			return
		}
		forward.ServeHTTP(w, request)
	}))
	defer proxy.Close()
	kubeconfig, err := cluster.WriteKubeconfig(&rest.Config{Host: proxy.URL, TLSClientConfig: rest.TLSClientConfig{
		CAData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}),
	}})
	testbed.Must(t, err)

	testbed.Must(t, server.Stop())
	defer func() { testbed.Must(t, startServer(t.Context(), apiServerTLS.Certificates[0])) }()
	behindProxy, err := cluster.StartServer(t.Context(), "--kubeconfig="+kubeconfig, "--leader-elect=false")
	testbed.Must(t, err)
	defer behindProxy.Kill()

	t.Logf("ready after %s", testbed.Timed(func() { s.StartRing(plainRing) }))
	if !table.Load() || !configuration.Load() {
		t.Error("a request that should have hung was not made")
	}
}
