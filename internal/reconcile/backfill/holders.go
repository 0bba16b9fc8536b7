package backfill

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/named"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/table"
)

// unheldInterval is between two looks at the cached table, for drains whose holder has gone.
const unheldInterval = 250 * time.Millisecond

// holders are members that follow the table. A drain is all that a move needs there, so nothing else holds one up.
type holders struct {
	rules        stamp.Stamper
	cached, live client.Reader
	progress     *progress.Record
	queue        *queue
}

func (holders) Obstacle(context.Context, named.Move) progress.Wait                   { return progress.Wait{} }
func (holders) Await(stamp.ID, progress.Wait)                                        {}
func (holders) Confirm(context.Context, *stamp.Object, stamp.Goal, stamp.Step) error { return nil }
func (holders) MoveFirst(context.Context, named.Families)                            {}
func (holders) Reserved(stamp.ID) bool                                               { return false }

// Unheld ends with an uncached read. A member that gets the partition after that sees the request for the drain before
// it starts any work.
func (h holders) Unheld(ctx context.Context, obj *stamp.Object) bool {
	place, _ := h.rules.PlaceOf(obj.Labels)
	return h.readUnheld(ctx, h.cached).Has(place.Partition) && h.readUnheld(ctx, h.live).Has(place.Partition)
}

func (h holders) Run(ctx context.Context) {
	for sleep.For(ctx, unheldInterval) {
		h.queueUnheld(ctx)
	}
}

// queueUnheld queues the objects whose drain nobody will answer. It leaves out the others, because each costs a read.
func (h holders) queueUnheld(ctx context.Context) {
	draining := h.progress.In(progress.Draining)
	if len(draining) == 0 {
		return
	}
	partitions := h.readUnheld(ctx, h.cached)
	for id, waiter := range draining {
		if waiter.AwaitsHolder != nil && partitions.Has(waiter.AwaitsHolder.Partition) {
			h.queue.ids.Add(id)
		}
	}
}

// readUnheld returns no partition if the Ring cannot be read.
func (h holders) readUnheld(ctx context.Context, reader client.Reader) v1alpha1.PartitionSet {
	ring := &v1alpha1.Ring{}
	if reader.Get(ctx, client.ObjectKeyFromObject(h.rules.Ring), ring, client.UnsafeDisableDeepCopy) != nil {
		return v1alpha1.PartitionSet{}
	}
	return unheld(ring, h.rules.Keys.Valid)
}

// unheld returns those of the valid partitions on which, by the Ring's table, no member can be working.
func unheld(ring *v1alpha1.Ring, valid v1alpha1.PartitionSet) v1alpha1.PartitionSet {
	current := table.Read(&ring.Status)
	if current.Epoch <= 0 {
		return v1alpha1.PartitionSet{}
	}
	for _, row := range current.Rows {
		valid = valid.Difference(row.Partitions).Difference(row.MayBeReleasing(int(ring.Spec.Partitions)))
	}
	return valid
}
