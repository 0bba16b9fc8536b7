// Package consume works through a queue.
package consume

import (
	"context"

	"k8s.io/client-go/util/workqueue"
)

// All handles a queue's items until it is shut down, and drops those that are left then.
func All[T comparable](ctx context.Context, items workqueue.TypedInterface[T], handle func(context.Context, T)) {
	for {
		item, shutDown := items.Get()
		if shutDown || items.ShuttingDown() {
			return
		}
		handle(ctx, item)
		items.Done(item)
	}
}
