package testbed

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
)

// Server is a running cmd/server.
type Server struct {
	*Process
	// WebhookAddress, MetricsAddress and ProbeAddress are host:port. Metrics are plain HTTP.
	WebhookAddress, MetricsAddress, ProbeAddress string
}

// StartServer builds and starts a server with its ServiceAccount's rights, and waits until it is
// ready. The arguments come after the defaults, and so override them.
func (c *Cluster) StartServer(ctx context.Context, args ...string) (*Server, error) {
	binary, err := Build(ctx, "./cmd/server")
	if err != nil {
		return nil, err
	}
	return c.StartServerBinary(ctx, binary, args...)
}

// StartServerBinary is StartServer for a binary that is already built, such as an earlier release's.
func (c *Cluster) StartServerBinary(ctx context.Context, binary string, args ...string) (*Server, error) {
	config, err := c.ServiceAccount(ctx, Namespace, "signet-server")
	if err != nil {
		return nil, err
	}
	kubeconfig, err := c.WriteKubeconfig(config)
	if err != nil {
		return nil, err
	}
	certs, err := c.CertDir()
	if err != nil {
		return nil, err
	}
	addresses, err := FreeAddresses(3)
	if err != nil {
		return nil, err
	}
	s := &Server{WebhookAddress: addresses[0], MetricsAddress: addresses[1], ProbeAddress: addresses[2]}
	s.Process, err = c.Run(binary, append([]string{
		"--kubeconfig=" + kubeconfig,
		"--namespace=" + Namespace,
		"--webhook-bind-address=" + s.WebhookAddress,
		"--webhook-url=https://" + s.WebhookAddress,
		"--webhook-cert-path=" + certs,
		"--metrics-bind-address=" + s.MetricsAddress,
		"--metrics-secure=false",
		"--health-probe-bind-address=" + s.ProbeAddress,
	}, args...)...)
	if err != nil {
		return nil, err
	}
	if err := s.WaitReady(ctx); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// WaitReady waits until /readyz succeeds.
func (s *Server) WaitReady(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Minute, true,
		func(ctx context.Context) (bool, error) {
			select {
			case <-s.Done():
				return false, fmt.Errorf("it exited: %w", s.Wait())
			default:
				_, err := get(ctx, "http://"+s.ProbeAddress+"/readyz")
				return err == nil, nil
			}
		})
	if err != nil {
		return fmt.Errorf("the server did not become ready: %w\n%s", err, s.Log())
	}
	return nil
}

// Metrics returns the server's metrics in Prometheus's text format.
func (s *Server) Metrics(ctx context.Context) (string, error) {
	return get(ctx, "http://"+s.MetricsAddress+"/metrics")
}

func get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// CertDir returns a folder with tls.crt, tls.key and ca.crt for 127.0.0.1, shared by the cluster's servers.
func (c *Cluster) CertDir() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir := filepath.Join(c.Dir, "certs")
	if err := os.Mkdir(dir, 0o700); os.IsExist(err) {
		return dir, nil
	} else if err != nil {
		return "", err
	}
	return dir, IssueCertificate(dir)
}

// IssueCertificate writes tls.crt, tls.key and ca.crt for 127.0.0.1, from a new CA, into a folder.
func IssueCertificate(dir string) error {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return err
	}
	parsed, err := cert.ParseCertsPEM(chain)
	if err != nil {
		return err
	}
	ca, err := cert.EncodeCertificates(parsed[len(parsed)-1])
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{"tls.crt": chain, "tls.key": key, "ca.crt": ca} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// FreeAddresses returns n distinct loopback addresses on which nothing listens.
func FreeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Each stays open until all are chosen, so that no port is chosen twice.
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}
