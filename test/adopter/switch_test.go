package adopter

import (
	"fmt"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestOneBinaryRunsWithAndWithoutARing(t *testing.T) {
	s := newSites(t)
	s.slowStatusWrites()
	replicas := startReplicas(t, build(t, project), 3)
	stopLoad := s.startLoad()

	t.Log("With no CRD, one replica works")
	s.awaitWorkers(replicas, 1)

	t.Log("With a Ring, all do")
	server := installSignet(t)
	applyRing(t, len(replicas))
	s.awaitWorkers(replicas, len(replicas))

	t.Log("Without the Ring, one does")
	deleteRing(t)
	s.awaitWorkers(replicas, 1)

	t.Log("One still does when the server and the CRD have gone")
	testbed.Must(t, server.Stop())
	deleteRingCRD(t)
	s.awaitWorkers(replicas, 1)

	stopLoad()
	testbed.Eventually(t, s.served())
	testbed.Must(t, s.builtOnce())
	for _, replica := range replicas {
		testbed.Must(t, replica.Stop()) // So that every pass has ended.
	}
	passes := s.passes(replicas)
	moves, longestWait, err := oneWorkerEach(passes)
	testbed.Must(t, err)
	if moves == 0 {
		t.Error("no Website passed from one replica to another")
	}
	t.Logf("%d Websites, %d passes and %d moves. A busy Website waited at most %s.", len(s.list()), len(passes), moves,
		longestWait)
}

// The control: the checks of the test above must fail with no replica, and beside one that is not sharded.
func TestUnservedObjectsAndSecondWorkersAreNoticed(t *testing.T) {
	testbed.Long(t)
	sharded, plain := build(t, project), build(t, unsharded(t))
	s := newSites(t)
	s.slowStatusWrites()
	s.startLoad()
	testbed.Must(t, testbed.Contains(fmt.Sprint(s.served()()), "busy-0 is unserved"))

	replicas := append(startReplicas(t, sharded, 1), startReplicas(t, plain, 1)...)
	s.awaitWorkers(replicas, 2)
	_, _, err := oneWorkerEach(s.passes(replicas))
	testbed.Must(t, testbed.Contains(fmt.Sprint(err), "had two workers"))
}
