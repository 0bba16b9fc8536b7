//go:build recipes && bench

package recipes_test

import (
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

// The latencies hold each controller, with its stock number of workers, to a rate at which two cores have enough CPU
// for four replicas and the control plane.
const (
	vaultLatency    = 3 * time.Second
	providerLatency = 200 * time.Millisecond
)

func TestThroughputOfCertManager(t *testing.T) {
	s, signer := newSite(t, certManager), newBackend(t, vaultLatency)
	s.createVaultIssuer(signer)
	s.compareThroughput(signer, s.recordHistory(), s.vaultCertificates(100))
}

func TestThroughputOfExternalSecrets(t *testing.T) {
	s, provider := newSite(t, externalSecrets), newBackend(t, providerLatency)
	s.createStore(clusterStore, "", startProvider(provider))
	s.compareThroughput(provider, s.recordHistory(), s.clusterStoreSecrets(160))
}

// compareThroughput measures four replicas, one, and the controller with no launcher.
func (s *site) compareThroughput(b *backend, h *history, subjects []*subject) {
	s.t.Helper()
	s.scaleTo(4)
	four := s.measure("four replicas", b, h, subjects)
	s.scaleTo(1)
	one := s.measure("one replica", b, h, subjects)
	s.shards.ScaleTo(0)
	s.unsharded.StartContainer(s.stockCommand(s.shardArgs)...)
	stock := s.measure("no launcher", b, h, subjects)
	s.t.Logf("Four replicas have %.2f times the throughput of one, and %.2f times that with no launcher.",
		four/one, four/stock)
}

// measure edits every subject at once, and returns how many edits a second are carried out.
func (s *site) measure(name string, b *backend, h *history, subjects []*subject) float64 {
	s.t.Helper()
	// This keeps a controller's start out of the time.
	s.awaitDone(subjects)
	testbed.Must(s.t, s.edit(subjects[0]))
	s.awaitDone(subjects)

	repeats, writes := b.repeats(), h.writes(subjects)
	took := testbed.Timed(func() {
		testbed.Must(s.t, testbed.InParallel(len(subjects), func(i int) error { return s.edit(subjects[i]) }))
		s.awaitDone(subjects)
	}).Seconds()
	rate := float64(len(subjects)) / took
	s.t.Logf("%s: %d edits in %.1f s, %.1f a second, with %d writes of Secrets and %d repeated calls of the backend",
		name, len(subjects), took, rate, h.writes(subjects)-writes, b.repeats()-repeats)
	return rate
}

// writes counts the contents that the subjects' Secrets have had.
func (h *history) writes(subjects []*subject) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, sub := range subjects {
		for _, key := range sub.secrets {
			n += len(h.contents[key])
		}
	}
	return n
}
