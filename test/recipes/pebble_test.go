//go:build recipes

package recipes_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/signet-k8s/signet/test/testbed"
)

// startPebble runs an ACME server that takes every challenge as met, and so calls nobody.
func (s *site) startPebble() (directory string, ca []byte) {
	s.t.Helper()
	certs, err := s.CertDir()
	testbed.Must(s.t, err)
	addresses, err := testbed.FreeAddresses(1)
	testbed.Must(s.t, err)
	config := filepath.Join(s.t.TempDir(), "pebble.json")
	text := fmt.Appendf(nil, `{"pebble": {"listenAddress": %q, "certificate": %q, "privateKey": %q}}`,
		addresses[0], filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key"))
	testbed.Must(s.t, os.WriteFile(config, text, 0o600))
	_, err = s.Run("env", "PEBBLE_VA_ALWAYS_VALID=1", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0",
		filepath.Join(s.programsDir, "pebble"), "-config", config)
	testbed.Must(s.t, err)
	s.await(func() error {
		conn, err := net.Dial("tcp", addresses[0])
		if err != nil {
			return err
		}
		return conn.Close()
	})
	ca, err = os.ReadFile(filepath.Join(certs, "ca.crt"))
	testbed.Must(s.t, err)
	return "https://" + addresses[0] + "/dir", ca
}
