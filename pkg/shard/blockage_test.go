package shard

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/signet-k8s/signet/internal/lease/activity"
)

func TestAQueueThatCannotBeSeenIsBlockedIfNoWorkerTakesTheProbe(t *testing.T) {
	for _, isTaken := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			b, probes := &blockage{othersWait: func([]*reconciling) bool { return false }}, 0
			b.setProbe(func() { probes++ })
			b.move()
			end := b.begin(reconciling{})
			for began := time.Now(); time.Since(began) < 2*activity.BlockedAfter; time.Sleep(time.Second) {
				sent := probes
				b.Recheck(t.Context())
				if isTaken && probes > sent {
					b.move()
				}
			}
			if isBlocked := len(b.Failures()) > 0; isBlocked == isTaken || probes == 0 {
				t.Errorf("%d probes, taken: %t, blocked: %t", probes, isTaken, isBlocked)
			}
			end()
			if len(b.Failures()) > 0 {
				t.Error("it is blocked with nothing running")
			}
		})
	}
}
