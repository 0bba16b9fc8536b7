//go:build recipes

package recipes_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/signet-k8s/signet/test/testbed"
)

// vault is the part of Vault's PKI engine that cert-manager calls.
type vault struct {
	*backend
	key *ecdsa.PrivateKey
	ca  *x509.Certificate
}

// startVault returns its URL.
func startVault(b *backend) string {
	b.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(b.t, err)
	ca, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "vault"}, key)
	testbed.Must(b.t, err)
	v, mux := vault{backend: b, key: key, ca: ca}, http.NewServeMux()
	mux.HandleFunc("GET /v1/sys/health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /v1/pki/sign/apps", func(w http.ResponseWriter, req *http.Request) {
		if err := v.sign(w, req); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	server := httptest.NewServer(mux)
	b.t.Cleanup(server.Close)
	return server.URL
}

func (v vault) sign(w io.Writer, req *http.Request) error {
	var body struct{ CSR string }
	if err := json.NewDecoder(req.Body).Decode(&body); err != nil {
		return err
	}
	block, _ := pem.Decode([]byte(body.CSR))
	if block == nil {
		return errors.New("the request has no CSR")
	}
	csr, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	v.do(req.Context(), csr.DNSNames[0])
	leaf := &x509.Certificate{DNSNames: csr.DNSNames, NotBefore: time.Now(), NotAfter: time.Now().AddDate(0, 0, 90)}
	signed, err := x509.CreateCertificate(rand.Reader, leaf, v.ca, csr.PublicKey, v.key)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(map[string]map[string]string{
		"data": {"certificate": encode(signed), "issuing_ca": encode(v.ca.Raw)},
	})
}

func encode(certificate []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: certificate}))
}
