package backfill

import (
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

// spec is what a pipeline is started with. When it changes, another pipeline takes over.
type spec struct {
	entry *ringcache.Entry
	// suspended is set while the Ring is not ready. Its rules may then be incomplete, so the pipeline
	// does no more than keep deletions going.
	suspended bool
}

// isCurrent reports whether an entry has the Ring's spec and, if it needs a table, the one made for that
// spec. By an older table, a move that has yet to begin would be reported as finished.
func isCurrent(entry *ringcache.Entry, ring *v1alpha1.Ring) bool {
	return entry.Describes(ring) && entry.HasTable(ring) &&
		(entry.Shards == nil || ringstatus.Current(ring, v1alpha1.ConditionAssigned) != nil)
}

// admissionGrace is the time that API servers get to drop a webhook, and to store the objects that it has already
// stamped.
const admissionGrace = 3 * time.Second

// leaving says whether resources are leaving the Ring, and which sweep can show that they have left.
type leaving struct {
	any bool
	// admissionEnded is when no more of their objects can arrive with stamps.
	admissionEnded time.Time
}

func leavingOf(ring *v1alpha1.Ring, started time.Time) leaving {
	return leaving{any: len(stamp.LeavingResources(ring)) > 0, admissionEnded: started.Add(admissionGrace)}
}
