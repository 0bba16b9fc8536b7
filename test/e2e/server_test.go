//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

const servingSecret = "signet-webhook-tls"

func TestNoRequestFails(t *testing.T) {
	installWithHelm(t)
	r := startRequests(t)

	t.Run("roll", func(t *testing.T) {
		old := awaitServer(t)
		run(t, "kubectl -n signet-system rollout restart deployment/signet-server")
		for _, pod := range awaitServer(t) {
			if slices.ContainsFunc(old, func(o corev1.Pod) bool { return o.UID == pod.UID }) {
				t.Errorf("%s was not replaced", pod.Name)
			}
		}
		r.awaitMore(t)
	})
	t.Run("certificate", func(t *testing.T) {
		r.awaitServed(t, renew(t, "signet-webhook", servingSecret))
	})
	t.Run("CA", func(t *testing.T) {
		ca := renew(t, "signet-ca", "signet-ca").Data["tls.crt"]
		var serving *corev1.Secret
		await(t, func() error {
			serving = renew(t, "signet-webhook", servingSecret)
			if !bytes.Equal(serving.Data["ca.crt"], ca) {
				return errors.New("cert-manager still signs with the old CA")
			}
			return nil
		})
		r.awaitServed(t, serving)
	})
	awaitSuccess(t, "kubectl signet check")
}

// renew asks cert-manager for a new certificate and key, as cmctl renew does, and returns their Secret.
func renew(t *testing.T, certificate, secretName string) *corev1.Secret {
	t.Helper()
	read := func() *corev1.Secret {
		secret := &corev1.Secret{}
		testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKey{
			Namespace: testbed.Namespace, Name: secretName,
		}, secret))
		return secret
	}
	old := read()
	// This is refused while the condition of the last renewal is still there.
	awaitSuccess(t, `kubectl -n signet-system patch certificate %s --subresource=status --type=json -p '[{"op": "add",
		"path": "/status/conditions/-", "value": {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}}]'`,
		certificate)
	var renewed *corev1.Secret
	await(t, func() error {
		renewed = read()
		if bytes.Equal(renewed.Data["tls.key"], old.Data["tls.key"]) {
			return fmt.Errorf("%s still has its old key", secretName)
		}
		return nil
	})
	return renewed
}

// awaitServed waits until the kubelet has given each replica the Secret, and the same process serves it. The API server
// connects again throughout, and so meets replicas that have it beside those that do not.
func (r *requests) awaitServed(t *testing.T, secret *corev1.Secret) {
	t.Helper()
	want, err := cert.ParseCertsPEM(secret.Data["tls.crt"])
	testbed.Must(t, err)
	pods := awaitServer(t)
	await(t, func() error {
		var errs []error
		for _, pod := range pods {
			served, err := servedCertificate(t, pod.Name)
			if err == nil && !served.Equal(want[0]) {
				err = fmt.Errorf("%s serves its old certificate", pod.Name)
			}
			errs = append(errs, err)
		}
		r.reconnect(t)
		return errors.Join(errs...)
	})
	awaitServer(t)
}

func servedCertificate(t *testing.T, pod string) (*x509.Certificate, error) {
	forward := exec.Command("kubectl", "-n", testbed.Namespace, "port-forward", "--address=127.0.0.1", pod, ":webhook")
	out, err := forward.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, forward.Start())
	defer func() { _, _ = forward.Process.Kill(), forward.Wait() }() // It ends only when it is killed.
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("forwarding a port of %s: %w", pod, err)
	}
	address, _, _ := strings.Cut(strings.TrimPrefix(line, "Forwarding from "), " ")
	// The caller compares the certificate itself.
	conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}
