package backfill

import (
	"context"

	"github.com/signet-k8s/signet/internal/reconcile/backfill/named"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
)

// members is all that the backfill does differently for different kinds of members. holders implements it for those
// that follow the table, and named.Moves for Named shards.
type members interface {
	// Obstacle returns what keeps an object from taking a step now, or the zero Wait.
	Obstacle(context.Context, named.Move) progress.Wait
	// Await has an object queued again when its Obstacle may have gone.
	Await(stamp.ID, progress.Wait)
	// Confirm is the last check before a step is written, or before dependents move ahead of it.
	Confirm(context.Context, *stamp.Object, stamp.Goal, stamp.Step) error
	// Unheld reports whether no member can be working on an object, so that none will answer its drain.
	Unheld(context.Context, *stamp.Object) bool

	// MoveFirst makes the moves that must come before the first sweep. Reserved reports whether it has yet to come
	// to an object, which the watches then leave alone.
	MoveFirst(context.Context, named.Families)
	Reserved(stamp.ID) bool

	// Run queues the objects whose wait ends without an event, until ctx ends.
	Run(context.Context)
}
