package coordinator

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

func TestWhatIsKnownOfTheBalanceComesBeforeWhatIsInDoubt(t *testing.T) {
	for want, balance := range map[string]balance.Balance{
		"Unknown NotMeasured":  {},
		"True WithinTolerance": {Measured: true},
		"Unknown Uncertain":    {Measured: true, InDoubt: true},
		"False Uneven":         {Measured: true, InDoubt: true, TooFull: []string{"a"}},
	} {
		var ring v1alpha1.Ring
		setBalance(&ring, placement.Layout{BalanceBy: v1alpha1.BalanceByWork}, balance, nil, nil)
		c := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced)
		if got := string(c.Status) + " " + c.Reason; got != want {
			t.Errorf("%+v gives %s, want %s", balance, got, want)
		}
	}
}
