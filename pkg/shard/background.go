package shard

import (
	"context"

	"github.com/signet-k8s/signet/internal/member/callstack"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// Go runs fn in a goroutine, for work on an object that outlives its reconcile. Call it with the reconcile's
// context before the reconcile returns, or with the context of another fn.
//
// Each call starts another goroutine. fn's context ends when the object is taken away or is gone, not while it only
// waits for its finalizers, or when the member stops. A handover then waits for fn to return.
//
// On a plain manager it ends when the manager stops, or never if the controller has a ReconciliationTimeout.
func Go(ctx context.Context, fn func(context.Context)) {
	background, end, guarded := inflight.BeginBackground(ctx)
	if !guarded {
		background, end = ctx, func() {}
		if _, endsWithReconcile := ctx.Deadline(); endsWithReconcile {
			background = context.WithoutCancel(ctx)
		}
	}
	go func() {
		defer end()
		callstack.Mark(func() { fn(background) })
	}()
}
