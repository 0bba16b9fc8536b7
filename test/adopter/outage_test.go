package adopter

import (
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const suspendedSites = 10

// startOutage has two replicas share suspended Websites, and then stops the server.
func startOutage(t *testing.T, s sites) {
	server := installSignet(t)
	startReplicas(t, build(t, project), 2)
	for i := range suspendedSites {
		testbed.Must(t, s.create(fmt.Sprint("site-", i), true))
	}
	applyRing(t, 2)
	testbed.Eventually(t, s.served())
	testbed.Must(t, server.Stop())

	probe := s.site("probe")
	probe.Object["spec"] = map[string]any{"revision": "0"}
	testbed.Must(t, s.Client.Create(t.Context(), probe, client.DryRunAll))
	testbed.Equal(t, "the partition of a new Website", probe.GetLabels()[v1alpha1.PartitionLabel("websites")], "")
}

func (s sites) editAll(revision int) {
	for i := range suspendedSites {
		testbed.Must(s.t, s.edit(fmt.Sprint("site-", i), revision))
	}
}

func TestNoChildIsMadeTwiceWithTheServerDown(t *testing.T) {
	s := newSites(t)
	startOutage(t, s)
	// The first edit starts a build, and the others must find it.
	for revision := range 3 {
		s.editAll(revision)
		testbed.Eventually(t, s.served())
		testbed.Must(t, s.builtOnce())
	}
}

// The control: the check of the test above must fail if the Jobs do not have their owners' partitions.
func TestChildrenThatAreMadeTwiceAreNoticed(t *testing.T) {
	testbed.Long(t)
	s := newSites(t)
	s.dropJobLabels()
	startOutage(t, s)
	s.editAll(0)
	testbed.Eventually(t, func() error { return testbed.Contains(fmt.Sprint(s.builtOnce()), "was built twice") })
}
