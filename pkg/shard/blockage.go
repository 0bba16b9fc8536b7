package shard

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/text"
)

const (
	// probedAfter is how long a queue that the member cannot see may be silent before it gets a key to show that a worker
	// is free.
	probedAfter = activity.BlockedAfter / 2
	// namedBlockers keeps the sentence within what the Ring shows of it.
	namedBlockers = 3
)

// blockage finds out when running reconciles keep all of a controller's other work waiting.
type blockage struct {
	// othersWait judges a queue that the member can see.
	othersWait func([]*reconciling) bool

	mu      sync.Mutex
	running []*reconciling
	// moved is when a worker last took a request, or finished one.
	moved time.Time
	// probe, if set, queues a key. probed is whether it has since moved.
	probe  func()
	probed bool
}

// reconciling is a running reconcile of one resourceVersion of an object.
type reconciling struct {
	inflight.Work
	version string
}

// move records that a worker is free.
func (b *blockage) move() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.moved, b.probed = time.Now(), false
}

func (b *blockage) begin(work reconciling) (end func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = append(b.running, &work)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.running = slices.DeleteFunc(b.running, func(other *reconciling) bool { return other == &work })
		b.moved, b.probed = time.Now(), false
	}
}

func (b *blockage) setProbe(probe func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probe = probe
}

// Failures makes the blockage the member's problem.
func (b *blockage) Failures() []request.Failure {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.running) == 0 || time.Since(b.moved) < activity.BlockedAfter || (!b.probed && !b.othersWait(b.running)) {
		return nil
	}
	blockers := make([]activity.Work, len(b.running))
	for i, work := range b.running {
		blockers[i] = activity.Work{ObjectName: work.Key.ObjectName(), Partition: work.Partition}
	}
	sentence := "No worker has been free for a minute, because of " +
		text.Enumerate(activity.Names(blockers), namedBlockers)
	problem := request.Problem{Sentence: sentence, BlockedBy: activity.EncodeWork(blockers)}
	return []request.Failure{{Problem: problem, First: b.moved, Last: time.Now()}}
}

// Recheck sends the probe when it is due.
func (b *blockage) Recheck(context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probe != nil && !b.probed && len(b.running) > 0 && time.Since(b.moved) >= probedAfter {
		b.probed = true
		b.probe()
	}
}
