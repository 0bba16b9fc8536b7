package check

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/plugin/cluster"
)

// earlyScans are the scans that found nothing delayed before the server and the Rings were known to be well.
type earlyScans map[ringVersion]*objectScan

// ringVersion has all that a scan of objects depends on, apart from the objects.
type ringVersion struct {
	uid               types.UID
	generation, epoch int64
	hasLaunchers      bool
}

func versionOf(ring ringState) ringVersion {
	return ringVersion{ring.UID, ring.Generation, ring.Status.Epoch, cluster.HasLaunchers(ring.members)}
}

// scanEarly uses the seconds for which a check of a healthy cluster would only wait for the server's renewal.
func (c *Checker) scanEarly(ctx context.Context, first *snapshot) earlyScans {
	if c.Wait == 0 || first.reasonToWait() != awaitingRenewal {
		return nil
	}
	early := earlyScans{}
	for _, ring := range first.rings {
		if s := c.scanObjects(ctx, ring, nil); len(s.delayed) == 0 && s.listErr == nil && len(s.problems) == 0 {
			early[versionOf(ring)] = s
		}
	}
	return early
}
