package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"strconv"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// newCertificate returns one for loopback, and its authority: some clients refuse a certificate that is both. Their
// keys never leave the process, so they need not expire.
func newCertificate() (_ tls.Certificate, authority []byte, _ error) {
	authorityKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(100, 0, 0)
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "signet-run authority"}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, SubjectKeyId: []byte(rand.Text()[:20]),
	}
	rootDER, rootErr := x509.CreateCertificate(rand.Reader, root, root, authorityKey.Public(), authorityKey)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "signet-run"}, NotBefore: from, NotAfter: until,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, root, key.Public(), authorityKey)
	authority = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rootDER})
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, authority, errors.Join(rootErr, err)
}

// Kubeconfig leads to the Session.
func (s *Session) Kubeconfig(namespace string) ([]byte, error) {
	const name = "signet-run"
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{
		Server: "https://" + s.address.String(), CertificateAuthorityData: s.authority,
	}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: s.token}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: namespace}
	config.CurrentContext = name
	return clientcmd.Write(*config)
}

// Environment points the in-cluster configuration at the Session, so that a child which ignores its kubeconfig cannot
// reach all objects.
func (s *Session) Environment() []string {
	return []string{
		"KUBERNETES_SERVICE_HOST=" + s.address.IP.String(), "KUBERNETES_SERVICE_PORT=" + strconv.Itoa(s.address.Port),
	}
}

// ServiceAccountFiles are the rest of the in-cluster configuration, by name.
func (s *Session) ServiceAccountFiles(namespace string) map[string][]byte {
	return map[string][]byte{"ca.crt": s.authority, "token": []byte(s.token), "namespace": []byte(namespace)}
}
