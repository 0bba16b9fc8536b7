package testbed

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
)

// APIServerAddress returns the host:port of the cluster's own API server.
func (c *Cluster) APIServerAddress() string {
	return c.Env.ControlPlane.GetAPIServer().HostPort()
}

// AddAPIServer starts another API server with the same etcd and keys, and returns its host:port once it is ready.
func (c *Cluster) AddAPIServer(ctx context.Context, flags ...string) (address string, _ error) {
	free, err := FreeAddresses(1)
	if err != nil {
		return "", err
	}
	host, port, err := net.SplitHostPort(free[0])
	if err != nil {
		return "", err
	}
	first := c.Env.ControlPlane.GetAPIServer()
	// These are what envtest adds to the configured flags.
	args := first.Configure().AsStrings(map[string][]string{
		"bind-address":                     {host},
		"secure-port":                      {port},
		"cert-dir":                         {first.CertDir},
		"etcd-servers":                     {first.EtcdURL.String()},
		"authorization-mode":               {"RBAC"},
		"disable-admission-plugins":        {"ServiceAccount"},
		"service-account-issuer":           {first.SecureServing.URL("https", "/").String()},
		"service-account-key-file":         {filepath.Join(first.CertDir, "sa-signer.crt")},
		"service-account-signing-key-file": {filepath.Join(first.CertDir, "sa-signer.key")},
	})
	p, err := c.Run(first.Path, append(args, flags...)...)
	if err != nil {
		return "", err
	}
	err = Wait(ctx, func() error {
		_, err := c.Kubectl(ctx, "", "--server=https://"+free[0], "get", "--raw=/readyz")
		return err
	})
	if err != nil {
		return "", fmt.Errorf("the API server did not become ready: %w\n%s", err, p.Log())
	}
	return free[0], nil
}
