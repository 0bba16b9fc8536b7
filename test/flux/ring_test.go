//go:build flux

package flux_test

import (
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// createRing creates the shipped Ring with some edits, and waits until every object is on its shard. It fails
// over soon after a shard's Leases have run out, which takes Flux's own 35 seconds.
func (s *site) createRing(edit func(*v1alpha1.RingSpec)) {
	s.t.Helper()
	text, err := os.ReadFile(testbed.Path("examples/flux/ring.yaml"))
	testbed.Must(s.t, err)
	ring := &v1alpha1.Ring{}
	testbed.Must(s.t, yaml.UnmarshalStrict(text, ring))
	ring.Spec.Members.Liveness.FailoverAfter.Duration = 5 * time.Second
	edit(&ring.Spec)
	testbed.Must(s.t, s.Client.Create(s.t.Context(), ring))
	s.awaitSettled()
}

func (s *site) ring() *v1alpha1.Ring {
	s.t.Helper()
	ring := &v1alpha1.Ring{}
	testbed.Must(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Name: "flux"}, ring))
	return ring
}

func (s *site) editRing(edit func(*v1alpha1.RingSpec)) {
	s.t.Helper()
	ring := s.ring()
	before := ring.DeepCopy()
	edit(&ring.Spec)
	testbed.Must(s.t, s.Client.Patch(s.t.Context(), ring, client.MergeFrom(before)))
}

func withNames(names ...string) func(*v1alpha1.RingSpec) {
	return func(spec *v1alpha1.RingSpec) { spec.Members.Names = names }
}

// awaitCondition waits until a condition of the Ring's current generation has a reason and names some things.
func (s *site) awaitCondition(conditionType, reason string, named ...string) {
	s.t.Helper()
	s.await(func() error {
		ring := s.ring()
		c := meta.FindStatusCondition(ring.Status.Conditions, conditionType)
		if c == nil || c.Reason != reason || c.ObservedGeneration != ring.Generation {
			return fmt.Errorf("the Ring has %v, want %s with reason %s", c, conditionType, reason)
		}
		return testbed.Contains(c.Message, named...)
	})
}

func (s *site) awaitSettled() {
	s.t.Helper()
	s.awaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	s.awaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
}
