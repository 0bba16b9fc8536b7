package launcher

import (
	"sync"
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

// childActivity turns the metrics of one child after another into the report on the Lease.
type childActivity struct {
	recent activity.Recorder

	mu                       sync.Mutex
	finished, failed, queued int
	oldest                   activity.Running
	// blocked says, for each controller whose workers are all taken while work waits, since when none has finished.
	blocked map[string]progress
}

type progress struct {
	reconciles float64
	since      time.Time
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
	} else {
		a.recent.EndRun()
	}
	a.noteBlocked(now, sample)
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

func (a *childActivity) noteBlocked(now time.Time, sample childmetrics.Sample) {
	before := a.blocked
	a.blocked = map[string]progress{}
	for name, c := range sample {
		// The queue may also count a request for each object that is being reconciled.
		if c.Workers == 0 || c.Active < c.Workers || c.Queued <= c.Active {
			continue
		}
		last, known := before[name]
		if !known || last.reconciles != c.Reconciles {
			last = progress{c.Reconciles, now}
		}
		a.blocked[name] = last
	}
}

// failures names a controller that is blocked. The share stays, because taking it would abort the reconciles.
func (a *childActivity) failures(now time.Time) (all []request.Failure) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, last := range a.blocked {
		if now.Sub(last.since) >= activity.BlockedAfter {
			sentence := "No worker of the child's controller " + name + " has been free for a minute, so see the member's log"
			problem := request.Problem{Sentence: sentence, WithObjects: true}
			all = append(all, request.Failure{Problem: problem, First: last.since, Last: now})
		}
	}
	return all
}
