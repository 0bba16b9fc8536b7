package checker

import (
	"time"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// longestDeadConnection is above a default Lease, and well below the 45 s after which HTTP/2 gives up by itself.
const longestDeadConnection = 20 * time.Second

func checkConnections(records []history.Record, verdict *Verdict) {
	for _, r := range ofType(records, history.Silenced) {
		if kept := r.At.Sub(r.Since); kept > longestDeadConnection {
			verdict.add(Reconnects, "%s kept a dead connection for %s from %s", r.Process, kept.Round(time.Second),
				clock(r.Since))
		}
	}
}
