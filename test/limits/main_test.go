// Package limits tests the server under bad input and at its limits, on a real API server. What is
// slow or asserts on a duration is behind the build tag bench.
package limits

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	// The server requires a client certificate, so every stamp in these tests shows that the API
	// server can present one.
	server       *testbed.Server
	pprofAddress string
	// apiServerTLS is what the API server's connections to the webhook have.
	apiServerTLS *tls.Config
)

const admissionConfig = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: MutatingAdmissionWebhook
  configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration,
    kubeConfigFile: $DIR/kubeconfig}
`

const webhookKubeconfig = `
apiVersion: v1
kind: Config
users:
- name: "*"
  user: {client-certificate-data: %s, client-key-data: %s}
`

func TestMain(m *testing.M) {
	dir, identity, err := writeCredentials()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	opts := testbed.Options{
		APIServerFlags: map[string]string{"admission-control-config-file": filepath.Join(dir, "admission.yaml")},
	}
	testbed.Main(m, opts, func(ctx context.Context, c *testbed.Cluster) error {
		cluster = c
		// Main does not return, so the cluster gets the folder to remove.
		if err := os.Rename(dir, filepath.Join(c.Dir, "credentials")); err != nil {
			return err
		}
		return startServer(ctx, identity)
	})
}

func startServer(ctx context.Context, identity tls.Certificate) error {
	certs, err := cluster.CertDir()
	if err != nil {
		return err
	}
	roots, err := cert.NewPool(filepath.Join(certs, "ca.crt"))
	if err != nil {
		return err
	}
	apiServerTLS = &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}}
	addresses, err := testbed.FreeAddresses(1)
	if err != nil {
		return err
	}
	pprofAddress = addresses[0]
	// No test here is about failing over, so a loaded machine must not cause it.
	server, err = cluster.StartServer(ctx, "-v=1", "--lease-duration=2m", "--pprof-bind-address="+pprofAddress,
		"--webhook-client-ca-file="+filepath.Join(cluster.Dir, "credentials", "client.crt"))
	return err
}

// writeCredentials makes a folder with the API server's client certificate, and the files that point to it.
func writeCredentials() (dir string, identity tls.Certificate, err error) {
	certPEM, keyPEM, err := newClientCertificate()
	if err != nil {
		return "", identity, err
	}
	dir, err = os.MkdirTemp("", "signet-limits-")
	if err != nil {
		return "", identity, err
	}
	identity, err = tls.X509KeyPair(certPEM, keyPEM)
	// The kubeconfig holds the key itself, because the folder is moved.
	kubeconfig := fmt.Sprintf(webhookKubeconfig, base64.StdEncoding.EncodeToString(certPEM),
		base64.StdEncoding.EncodeToString(keyPEM))
	for name, content := range map[string]string{
		"client.crt": string(certPEM), "kubeconfig": kubeconfig,
		"admission.yaml": strings.ReplaceAll(admissionConfig, "$DIR", dir),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir, identity, err
}

// newClientCertificate returns one that is its own CA.
func newClientCertificate() (certPEM, keyPEM []byte, err error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kube-apiserver"}, NotBefore: time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), err
}

// Nobody joins this Ring, so only the webhook and the backfill touch its objects.
const plainRing = `
members: {type: Leases, namespace: $SCOPE}
resources: [{resource: configmaps}]
`

// strict makes a call that times out fail the request, so that a test sees that cause and not a missing stamp.
const strict = "failurePolicy: Fail"

// startRing returns once the API server sends the scope's ConfigMaps to the webhook.
func startRing(t *testing.T, spec string) *testbed.Scope {
	t.Helper()
	s := cluster.NewScope(t)
	s.StartRing(spec)
	testbed.Eventually(t, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: s.Meta("probe")}
		if err := s.Client.Create(t.Context(), probe, client.DryRunAll); err != nil || partitionOf(s, probe) != "" {
			return err
		}
		return errors.New("a new ConfigMap is not stamped")
	})
	return s
}

func partitionOf(s *testbed.Scope, obj client.Object) string {
	return obj.GetLabels()[v1alpha1.PartitionLabel(s.Name)]
}

func partitionOfKey(key string) string { return strconv.Itoa(v1alpha1.PartitionOf(key, 360)) }

func wantPartition(t *testing.T, s *testbed.Scope, obj client.Object, key string) {
	t.Helper()
	if got, want := partitionOf(s, obj), partitionOfKey(key); got != want {
		t.Errorf("%s is in partition %q, want %s", obj.GetName(), got, want)
	}
}

func defaultKey(configMap client.Object) string {
	return "/ConfigMap/" + configMap.GetNamespace() + "/" + configMap.GetName()
}
