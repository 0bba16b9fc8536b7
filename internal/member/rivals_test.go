package member

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func TestWhatBecomesOfARivalsLease(t *testing.T) {
	lease := func(version, holder, elected string) []coordinationv1.Lease {
		return []coordinationv1.Lease{{
			ObjectMeta: metav1.ObjectMeta{
				UID: "uid", ResourceVersion: version, Annotations: map[string]string{v1alpha1.AnnotationElected: elected},
			},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15))},
		}}
	}
	held := lease("1", "a", "true")
	renewed := lease("2", "a", "true")
	released := lease("3", "", "true")
	members := lease("1", "a", "")
	type sighting struct {
		second int
		leases []coordinationv1.Lease
		want   string
	}
	for name, sightings := range map[string][]sighting{
		"it stands still": {{0, held, "live"}, {14, held, "live"}, {15, held, "expired"}},
		"it is renewed": {
			{0, held, "live"}, {14, renewed, "live"}, {28, renewed, "live"}, {29, renewed, "expired"},
		},
		"it is released": {
			{0, held, "live"}, {2, held, "live"}, {3, released, ""}, {13, released, "ended"}, {14, nil, ""},
		},
		"it is deleted": {
			{0, held, "live"}, {2, held, "live"}, {10, nil, "live"}, {24, nil, "live"}, {25, nil, ""},
		},
		"a loser's is deleted":      {{0, held, "live"}, {1, nil, ""}},
		"a former member's is gone": {{0, members, "live"}, {2, members, "live"}, {3, nil, ""}},
	} {
		var r rivals
		for _, s := range sightings {
			found := r.observe(time.Unix(int64(s.second), 0), s.leases)
			got := fmt.Sprint(len(found.live), len(found.expired), len(found.ended))
			if want := map[string]string{
				"": "0 0 0", "live": "1 0 0", "expired": "0 1 0", "ended": "0 0 1",
			}[s.want]; got != want {
				t.Errorf("%s: at %d s the live, expired and ended Leases number %s, want it %q", name, s.second, got, s.want)
			}
		}
	}
}
