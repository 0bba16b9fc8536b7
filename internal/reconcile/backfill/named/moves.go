// Package named is the part of the backfill that only Named rings need. Their shards are unmodified controllers that
// do not follow the table, so the backfill itself must find a safe time for each move:
//
//	busy.go    waits for work on an object or its family to end
//	order.go   waits for the resources that move first
//	bykey.go   keeps the roots of one key together
//	shards.go  says which shards and controllers may be running
package named

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Config is what Moves uses of the rest of the backfill.
type Config struct {
	Rules        stamp.Stamper
	Cached, Live client.Reader
	Objects      *objects.Client
	Get          Getter
	LeaseClock   *lease.Clock
	Events       events.Sender
	Goals        Goals
	Progress     *progress.Record
	Queue        Queue
}

// Moves decides when the objects of one Ring may change shard.
type Moves struct {
	rules    stamp.Stamper
	progress *progress.Record
	shards   shards
	work     work
	order    *order
	byKey    *keyMover
}

// New returns the Moves of a Ring, which must be run.
func New(c Config) *Moves {
	s := shards{rules: c.Rules, cached: c.Cached, live: c.Live, clock: c.LeaseClock}
	return &Moves{
		rules:    c.Rules,
		progress: c.Progress,
		shards:   s,
		work:     work{rules: c.Rules, get: c.Get, shards: s, progress: c.Progress, queue: c.Queue, events: c.Events},
		order: &order{
			rules: c.Rules, objects: c.Objects, get: c.Get, goals: c.Goals, shards: s,
			progress: c.Progress, queue: c.Queue, events: c.Events,
			due: workqueue.NewTyped[*stamp.Resource](),
		},
		byKey: &keyMover{rules: c.Rules, objects: c.Objects, goals: c.Goals, progress: c.Progress},
	}
}

// Run queues the objects whose turn has come, until ctx ends.
func (m *Moves) Run(ctx context.Context) { m.order.run(ctx) }

// MoveFirst moves the roots that the table has given another shard, a key at a time.
func (m *Moves) MoveFirst(ctx context.Context, families Families) { m.byKey.run(ctx, families) }

// Reserved reports whether MoveFirst has yet to come to a root that it will move.
func (m *Moves) Reserved(id stamp.ID) bool { return m.byKey.pending.Get(id) }

// Move is a step that an object is about to take.
type Move struct {
	Object *stamp.Object
	Goal   stamp.Goal
	Step   stamp.Step
	// Tree has the object's dependents, if they have been listed. Begun is whether they have started to move.
	Tree  *family.Tree
	Begun bool
}

// Obstacle returns what keeps an object from changing shard now, or the zero Wait.
func (m *Moves) Obstacle(ctx context.Context, move Move) progress.Wait {
	obj := move.Object
	if !m.rules.MayWait(obj, move.Goal, move.Step) {
		return progress.Wait{}
	}
	if m.rules.MovesInOrder(obj, move.Goal) && !m.progress.Get(obj.ID()).Shard.InTurn {
		return progress.Wait{State: progress.Ordered}
	}
	// The write is locked to the version that this looks at, so work that begins in between is not missed.
	description := m.work.on(ctx, obj)
	if description == "" && !move.Begun {
		// If the idle dependents went ahead, the family would be split for as long as the work takes.
		description = m.work.onDependents(ctx, obj, move.Goal.Place.Shard, move.Tree)
	}
	if description == "" {
		return progress.Wait{}
	}
	return progress.Wait{State: progress.Busy, Detail: description}
}

// Await has an object queued again when its Obstacle may have gone.
func (m *Moves) Await(id stamp.ID, obstacle progress.Wait) {
	if obstacle.State == progress.Ordered {
		m.order.await(id)
		return
	}
	m.work.await(id, obstacle.Detail)
}

// Confirm returns a conflict if a step takes a root from a shard without a drain, and that shard has come back.
func (m *Moves) Confirm(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	return m.shards.confirmGone(ctx, obj, goal, step)
}

// Unheld is always false: a root is drained only from a shard that is in the table, and that shard answers.
func (*Moves) Unheld(context.Context, *stamp.Object) bool { return false }
