package incidents

import (
	"fmt"
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestADeadConnectionCostsNoLease(t *testing.T) {
	s := newSite(t)
	balancer := s.newProxy(s.APIServerAddress())
	programs := append(s.startServers(through(balancer)),
		s.startMember("a", through(balancer)), s.startMember("b", through(balancer)))
	s.createRing(libraryRing, 2)
	s.createRing(builtinRing, 2)
	before := s.leases(libraryRing) + s.leases(builtinRing)

	// The recovery depends on how long ago each Lease was renewed.
	rounds := 5
	if testing.Short() {
		rounds = 1
	}
	for range rounds {
		silenced, died := balancer.Silence(), time.Now()
		if silenced < len(programs) {
			t.Fatalf("only %d connections went silent", silenced)
		}
		testbed.Must(t, s.Client.Delete(t.Context(), object(builtinRing, s.edits)))
		s.awaitWork(died)
		s.await("The Builtin ring finished a deletion", died, func() error { return s.served(builtinRing) })
		s.await("Every dead connection was closed", died, func() error {
			if silent := balancer.Silent(); silent > 0 {
				return fmt.Errorf("%d are open", silent)
			}
			return nil
		})
	}
	// Only the leader moves objects, and only if its own watches work.
	s.changeKeys(libraryRing)
	s.awaitWork(time.Now())
	testbed.Equal(t, "the Leases", s.leases(libraryRing)+s.leases(builtinRing), before)
	s.checkNoRestart(programs...)
}
