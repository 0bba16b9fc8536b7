package lease

import (
	"strconv"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatCountsAsARenewal(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	// Each version of the Lease is seen a second after the last, and lasts for 10 s.
	for name, c := range map[string]struct {
		stated  []int
		expires int
	}{
		"a Lease that was left long ago":      {[]int{-3600}, -3590},
		"it is edited but not renewed":        {[]int{-3600, -3600}, -3590},
		"its holder's clock is behind":        {[]int{-3600, -3599}, 11},
		"its holder's clock is ahead":         {[]int{3600}, 10},
		"an older copy is applied":            {[]int{-3600, -7200}, -3590},
		"a holder with a slower clock renews": {[]int{0, -100, -99}, 12},
	} {
		var clock Clock
		var seen Sighting
		for second, stated := range c.stated {
			seen = clock.See(&coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(second + 1)},
				Spec: coordinationv1.LeaseSpec{
					HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(10)), RenewTime: new(metav1.NewMicroTime(at(stated))),
				},
			}, at(second))
		}
		if !seen.Expires.Equal(at(c.expires)) || !seen.Changed.Equal(at(len(c.stated)-1)) {
			t.Errorf("%s: it changed at %s and expires at %s, want %s", name, seen.Changed, seen.Expires, at(c.expires))
		}
	}
}
