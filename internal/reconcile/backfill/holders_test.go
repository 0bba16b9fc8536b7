package backfill

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func TestADrainIsLookedAtAgainOnlyWhileItNeedsAHolderAndHasNone(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	// The object drains from partition 0.
	for name, c := range map[string]struct {
		member   v1alpha1.MemberStatus
		answered bool
		want     int
	}{
		"its partition has no holder": {member: v1alpha1.MemberStatus{Name: "a", Partitions: "1-359"}, want: 1},
		"others have none":            {member: v1alpha1.MemberStatus{Name: "a", Partitions: "0"}},
		"its holder is releasing it":  {member: v1alpha1.MemberStatus{Name: "a", Releasing: "0"}},
		"it waits only for a list":    {member: v1alpha1.MemberStatus{Name: "a", Partitions: "1-359"}, answered: true},
	} {
		s := newDrainFixture(t)
		s.worker.advance(t.Context(), s.obj, nil, nil)
		s.wantDrains(1)
		if c.answered {
			s.worker.setAside(listDependents, situation{obj: s.obj})
		}

		ring := s.rules.Ring.DeepCopy()
		ring.Status = v1alpha1.RingStatus{Epoch: 1, Members: []v1alpha1.MemberStatus{c.member}}
		h := s.members.(holders)
		h.cached = fake.NewClientBuilder().WithScheme(scheme).WithObjects(ring).Build()
		h.queueUnheld(t.Context())
		if got := s.queue.ids.Len(); got != c.want {
			t.Errorf("%s: %d objects are queued, want %d", name, got, c.want)
		}
	}
}
