//go:build recipes

package recipes_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

var certManager = recipe{
	name: "cert-manager", entrypoint: "/app/cmd/controller/controller", program: "controller",
	listeners:           []string{"--metrics-listen-address=:9402", "--internal-healthz-listen-address=:9403"},
	needsKubeconfigFlag: true,
}

const (
	vaultIssuer      = "{kind: ClusterIssuer, name: vault}"
	acmeIssuer       = "{kind: ClusterIssuer, name: acme}"
	selfSignedIssuer = "{kind: Issuer, name: self-signed}"
)

func TestCertManagerIssuesEachCertificateOnce(t *testing.T) {
	s, signer := newSite(t, certManager), newBackend(t, 300*time.Millisecond)
	h := s.recordHistory()
	s.letSecretsArriveFirst()
	s.createVaultIssuer(signer)
	s.createACMEIssuer()
	s.create(`{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {namespace: signet-system, name: self-signed},
  spec: {selfSigned: {}}}`)
	s.scaleTo(1)

	subjects := s.vaultCertificates(36)
	s.awaitDone(subjects)
	// These must never be issued, because an older Certificate has their Secret.
	for _, sub := range subjects[:8] {
		s.createCertificate(metav1.NamespaceDefault, "rival-of-"+sub.obj.GetName(), sub.obj.GetName(), vaultIssuer)
	}
	subjects = append(subjects,
		s.certificate(metav1.NamespaceDefault, "acme-a", acmeIssuer),
		s.certificate(metav1.NamespaceDefault, "acme-b", acmeIssuer),
		s.certificate(metav1.NamespaceSystem, "outside-a", acmeIssuer),
		s.certificate(testbed.Namespace, "outside-b", selfSignedIssuer),
		s.ingress("ingress-a"), s.ingress("ingress-b"))
	s.churn(h, subjects)

	versions := 0
	for _, sub := range subjects {
		versions += sub.version()
	}
	requests := strings.Fields(s.kubectl("", "get", "certificaterequests", "--all-namespaces", "--output=name"))
	testbed.Equal(t, "the number of CertificateRequests", len(requests), versions)
	t.Logf("For %d versions, Vault got %d requests again.", versions, signer.repeats())
}

func (s *site) createVaultIssuer(signer *backend) {
	s.t.Helper()
	s.create(`{apiVersion: v1, kind: Secret, metadata: {namespace: cert-manager, name: vault}, stringData: {token: any}}`)
	s.create(fmt.Sprintf(`{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: vault},
  spec: {vault: {server: %q, path: pki/sign/apps, auth: {tokenSecretRef: {name: vault, key: token}}}}}`,
		startVault(signer)))
}

func (s *site) createACMEIssuer() {
	s.t.Helper()
	directory, ca := s.startPebble()
	s.create(fmt.Sprintf(`{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: acme},
  spec: {acme: {server: %q, caBundle: %q, privateKeySecretRef: {name: acme},
    solvers: [{http01: {ingress: {}}, waitInsteadOfSelfCheck: 1ms}]}}}`,
		directory, base64.StdEncoding.EncodeToString(ca)))
}

func (s *site) vaultCertificates(n int) (subjects []*subject) {
	s.t.Helper()
	for i := range n {
		subjects = append(subjects, s.certificate(metav1.NamespaceDefault, fmt.Sprint("app-", i), vaultIssuer))
	}
	return subjects
}

func dnsName(name string, version int) string { return fmt.Sprintf("v%d.%s.example", version, name) }

// createCertificate keeps every CertificateRequest, so that they can be counted. An RSA key would take most of the CPU.
func (s *site) createCertificate(namespace, name, secret, issuer string) *unstructured.Unstructured {
	s.t.Helper()
	return s.create(fmt.Sprintf(`{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {namespace: %s, name: %s},
  spec: {secretName: %s, issuerRef: %s, dnsNames: [%s], privateKey: {algorithm: ECDSA}, revisionHistoryLimit: 1000}}`,
		namespace, name, secret, issuer, dnsName(name, 1)))
}

func (s *site) certificate(namespace, name, issuer string) *subject {
	s.t.Helper()
	return s.issued(s.createCertificate(namespace, name, name, issuer), `{"spec":{"dnsNames":[%q]}}`)
}

// ingress has its Certificate made by ingress-shim, which replaces all of a Certificate's labels when it updates one.
func (s *site) ingress(name string) *subject {
	s.t.Helper()
	return s.issued(s.create(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {namespace: default, name: %[1]s, annotations: {cert-manager.io/cluster-issuer: vault,
    cert-manager.io/private-key-algorithm: ECDSA, cert-manager.io/revision-history-limit: "1000"}},
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}, tls: [{secretName: %[1]s, hosts: [%[2]s]}]}}`,
		name, dnsName(name, 1))), `{"spec":{"tls":[{"secretName":"`+name+`","hosts":[%q]}]}}`)
}

// issued is the subject for an object that has a Certificate and a Secret of its own name. The patch takes a DNS name.
func (s *site) issued(obj *unstructured.Unstructured, patch string) *subject {
	key := client.ObjectKeyFromObject(obj)
	return &subject{
		obj: obj, secrets: []client.ObjectKey{key},
		patch: func(version int) string { return fmt.Sprintf(patch, dnsName(key.Name, version)) },
		check: func(version int) error { return s.checkIssued(key, version) },
	}
}

func (s *site) checkIssued(key client.ObjectKey, version int) error {
	certificate, secret := &unstructured.Unstructured{}, &corev1.Secret{}
	certificate.SetAPIVersion("cert-manager.io/v1")
	certificate.SetKind("Certificate")
	if err := s.Client.Get(s.t.Context(), key, certificate); err != nil {
		return err
	}
	if err := checkReady(certificate); err != nil {
		return err
	}
	// One that is issued too often shows in the history of its Secret, and in the number of requests.
	if revision, _, _ := unstructured.NestedInt64(certificate.Object, "status", "revision"); int(revision) < version {
		return fmt.Errorf("the Certificate has been issued %d times", revision)
	}
	if name, _, _ := unstructured.NestedString(certificate.Object, "status", "nextPrivateKeySecretName"); name != "" {
		return fmt.Errorf("the temporary Secret %s remains", name)
	}
	if err := s.Client.Get(s.t.Context(), key, secret); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	return pair.Leaf.VerifyHostname(dnsName(key.Name, version))
}
