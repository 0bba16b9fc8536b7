//go:build recipes && bench

package recipes_test

import (
	"flag"
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

var objects = flag.Int("objects", 200, "how many objects each round edits")

// Each latency lets one replica do five objects a second with its stock number of workers. Two cores then have enough
// CPU for four replicas.
const (
	vaultLatency    = time.Second
	providerLatency = 200 * time.Millisecond
)

func TestThroughputOfCertManager(t *testing.T) {
	s := newSite(t, certManager)
	s.createVaultIssuer(newBackend(t, vaultLatency))
	s.compareThroughput(s.vaultCertificates(*objects))
}

func TestThroughputOfExternalSecrets(t *testing.T) {
	s := newSite(t, externalSecrets)
	s.createStore(clusterStore, "", startProvider(newBackend(t, providerLatency)))
	s.compareThroughput(s.clusterStoreSecrets(*objects))
}

// compareThroughput edits every subject at once, and times how long one replica and four take to carry that out.
func (s *site) compareThroughput(subjects []*subject) {
	s.t.Helper()
	s.scaleTo(4)
	s.awaitDone(subjects)
	rates := map[int]float64{}
	for _, replicas := range []int{4, 1} {
		s.scaleTo(replicas)
		took := testbed.Timed(func() {
			testbed.Must(s.t, testbed.InParallel(len(subjects), func(i int) error { return s.edit(subjects[i]) }))
			s.awaitDone(subjects)
		})
		rates[replicas] = float64(len(subjects)) / took.Seconds()
		s.t.Logf("replicas %d: %d edits in %.1f s, %.1f a second", replicas, len(subjects), took.Seconds(), rates[replicas])
	}
	s.t.Logf("Four replicas have %.1f times the throughput of one.", rates[4]/rates[1])
}
