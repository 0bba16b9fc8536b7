package install

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// network stands in for kube-proxy. The API server is told to send its calls into the cluster
// through this proxy, as it would through Konnectivity. So the shipped Service is used unchanged,
// with its selector and ports, and nothing has to listen on port 443.
type network struct {
	egressConfig string
	listener     net.Listener

	mu    sync.Mutex
	ready []*pod
	turn  int
}

func newNetwork(t *testing.T) *network {
	t.Helper()
	dir, err := os.MkdirTemp("", "signet-") // t.TempDir can be too long for a socket.
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "proxy")
	listener, err := net.Listen("unix", socket)
	testbed.Must(t, err)
	return &network{listener: listener, egressConfig: writeFile(t, filepath.Join(dir, "egress.yaml"), `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport: {uds: {udsName: `+socket+`}}
`)}
}

func (n *network) serve(t *testing.T, services client.Reader) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		backend, err := n.dial(request.Context(), services, request.RequestURI)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer backend.Close()
		caller, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer caller.Close()
		// An error on either side shows as a closed connection on the other.
		_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(backend, caller)
			_ = backend.Close()
		}()
		_, _ = io.Copy(caller, backend)
	})}
	go server.Serve(n.listener) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() { _ = server.Close() })
}

// dial connects to the next ready Pod behind a Service's address.
func (n *network) dial(ctx context.Context, c client.Reader, address string) (net.Conn, error) {
	var services corev1.ServiceList
	if err := c.List(ctx, &services); err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		for _, port := range service.Spec.Ports {
			if address != net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port))) {
				continue
			}
			if pods := n.behind(&service); len(pods) > 0 {
				n.mu.Lock()
				n.turn++
				p := pods[n.turn%len(pods)]
				n.mu.Unlock()
				p.connections.Add(1)
				return net.Dial("tcp", p.ports[port.TargetPort.String()])
			}
		}
	}
	return nil, fmt.Errorf("no ready Pod is behind %s", address)
}

func (n *network) behind(service *corev1.Service) []*pod {
	return slices.DeleteFunc(n.pods(), func(p *pod) bool {
		return !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(p.template.Labels))
	})
}

// pods returns the Pods that are ready.
func (n *network) pods() []*pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.ready)
}

// setReady affects new connections only. Open ones stay, as they do with kube-proxy.
func (n *network) setReady(p *pod, ready bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ready = slices.DeleteFunc(n.ready, func(other *pod) bool { return other == p })
	if ready {
		n.ready = append(n.ready, p)
	}
}
