package incidents

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestWorkResumesAfterARestore(t *testing.T) {
	t.Parallel()
	t.Run("quick", func(t *testing.T) { stageRestore(newSite(t, "--lease-duration=5s"), false) })
	t.Run("plain", func(t *testing.T) {
		testbed.Long(t)
		stageRestore(newSite(t), false)
	})
	t.Run("bumped", func(t *testing.T) {
		testbed.Long(t)
		stageRestore(newSite(t), true)
	})
	// A member whose Lease outlasts the outage still has its partitions and its caches.
	t.Run("bumped within a Lease", func(t *testing.T) {
		testbed.Long(t)
		stageRestore(newSite(t, "--lease-duration=60s"), true)
	})
}

func stageRestore(s *site, bump bool) {
	t, ctx := s.t, s.t.Context()
	programs := append(s.startServers(direct),
		s.startMember("a", direct), s.startMember("b", direct), s.startLauncher("launcher"))
	members := map[string]int{libraryRing: 2, builtinRing: 2, launcherRing: 1}
	for ring, n := range members {
		s.createRing(ring, n)
	}
	snapshot, err := s.SnapshotEtcd()
	testbed.Must(t, err)

	// The cluster would take many minutes to reach these revisions again by itself.
	_, err = s.AdvanceEtcd(ctx, 2000)
	testbed.Must(t, err)
	for ring := range members {
		s.changeKeys(ring)
		s.edit(ring)
	}
	for ring := range members {
		testbed.Must(t, testbed.WaitFor(ctx, patience, func() error { return s.served(ring) }))
	}

	stopped := time.Now()
	testbed.Must(t, s.RestoreEtcd(ctx, snapshot, bump))
	restored := time.Now()
	t.Logf("The control plane was down for %s", restored.Sub(stopped).Round(time.Second/10))
	for ring := range members {
		s.edit(ring)
		testbed.Must(t, s.Client.Delete(ctx, object(ring, 0)))
	}
	s.await("Every edit and deletion was done", restored, func() error {
		return errors.Join(s.served(libraryRing), s.served(builtinRing), s.served(launcherRing))
	})
	for ring, n := range members {
		s.await("Ring "+ring+" was healthy", restored, func() error { return s.healthy(ring, n) })
	}
	for _, c := range programs {
		t.Logf("%s: %d starts; noticed the restore: %t", c.name, c.starts(), strings.Contains(c.log(), "been restored"))
	}

	// Drains have watches of their own, which must have come back too.
	moved := time.Now()
	for ring := range members {
		testbed.Must(t, s.Client.Create(ctx, object(ring, 0)))
		s.changeKeys(ring)
		s.edit(ring)
	}
	s.await("Objects moved to new keys", moved, func() error {
		return errors.Join(s.served(libraryRing), s.served(builtinRing), s.served(launcherRing))
	})
	s.checkHistory()
}
