package cluster

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

func TestOnlyANamedShardOutlivesItsLease(t *testing.T) {
	now := metav1.NowMicro()
	namesake := []coordinationv1.Lease{{
		ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "new"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(15)), RenewTime: &now},
	}}
	for members, want := range map[v1alpha1.MembersType]State{v1alpha1.MembersNamed: Live, v1alpha1.MembersLeases: Gone} {
		ring := &v1alpha1.Ring{Spec: v1alpha1.RingSpec{Members: v1alpha1.Members{Type: members}}}
		if got := readMember(ring, table.Row{Name: "a", LeaseUID: "old"}, namesake,
			now.Add(time.Second)).State; got != want {
			t.Errorf("%s: got %s, want %s", members, got, want)
		}
	}
}
