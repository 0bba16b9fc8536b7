package named

import (
	"context"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Goals says where objects belong.
type Goals interface {
	Of(context.Context, *stamp.Object, stamp.Owners) (stamp.Goal, error)
	ReadOwners(context.Context) stamp.Owners
}

// Queue brings an object before a worker.
type Queue interface {
	Add(stamp.ID)
	AddAfter(stamp.ID, time.Duration)
}

// Families moves roots with their dependents.
type Families interface {
	// MoveInOrder reads each root anew and moves its family. It calls begin for a root just before that read.
	MoveInOrder(ctx context.Context, roots []stamp.ID, begin func(stamp.ID))
}

// Getter reads an object, and returns nil if there is none.
type Getter func(context.Context, stamp.ID) (*stamp.Object, error)

// warnOfTimeout reports an object that a move has stopped waiting for.
func warnOfTimeout(ctx context.Context, sender events.Sender, obj *stamp.Object, note string) {
	ctrl.LoggerFrom(ctx).Info(note, "object", obj.ID().String())
	sender.Warn(ctx, obj.Resource.GroupVersionKind(), obj, "MoveTimedOut", note)
}
