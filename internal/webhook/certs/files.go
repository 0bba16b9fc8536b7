package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/cert"
)

func readPair(dir string) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("reading tls.crt and tls.key in %s: %w", dir, err)
	}
	return &pair, nil
}

func readCAs(dir string) ([]*x509.Certificate, error) {
	cas, err := cert.CertsFromFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("reading ca.crt in %s: %w", dir, err)
	}
	return cas, nil
}

// contents returns the bytes of all three files, so that a change can be noticed without parsing them.
func contents(dir string) string {
	var all []byte
	for _, name := range []string{"tls.crt", "tls.key", "ca.crt"} {
		data, _ := os.ReadFile(filepath.Join(dir, name)) // readPair and readCAs report a file that cannot be read.
		all = append(all, data...)
	}
	return string(all)
}

// signs reports whether the pair's certificate chains to one of the CAs.
func signs(cas []*x509.Certificate, pair *tls.Certificate) bool {
	opts := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	// The issuer's clock may be ahead of ours.
	if time.Now().Before(pair.Leaf.NotBefore) {
		opts.CurrentTime = pair.Leaf.NotBefore
	}
	for _, ca := range cas {
		opts.Roots.AddCert(ca)
	}
	for _, der := range pair.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(der); err == nil {
			opts.Intermediates.AddCert(intermediate)
		}
	}
	_, err := pair.Leaf.Verify(opts)
	return err == nil
}
