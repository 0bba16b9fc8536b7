package launcher

import (
	"sync"
	"time"

	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

// childActivity turns the metrics of one child after another into the report on the Lease.
type childActivity struct {
	recent activity.Recorder

	mu                       sync.Mutex
	finished, failed, queued int
	oldest                   activity.Running
}

// add takes the next Sample. The empty one says that the child has ended.
func (a *childActivity) add(now time.Time, sample childmetrics.Sample) {
	a.mu.Lock()
	defer a.mu.Unlock()
	finished, failed, queued := sample.Total()
	// The child counts an error just before the reconcile that had it.
	failed = min(failed, a.failed+max(finished-a.finished, 0))
	if len(sample) > 0 {
		a.recent.Add(now, max(finished-a.finished, 0), max(failed-a.failed, 0))
	}
	a.finished, a.failed, a.queued, a.oldest = finished, failed, queued, activity.Running{}
	if longest := sample.Longest(); longest > 0 {
		a.oldest.Since = now.Add(-longest)
	}
}

func (a *childActivity) encode() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.recent.Encode(time.Now(), a.queued, a.oldest)
}
