package builtin

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/stamp"
)

// forget drops what is known of an object that has gone or moved.
func (r *ring) forget(key stamp.ID) {
	r.reported.Delete(key)
	r.unreferenced.Forget(key)
	r.conditionContests.Forget(key.String())
}

// prune forgets the objects that have gone or moved, and keeps the metric of waiting deletions.
func (r *ring) prune(ctx context.Context) error {
	waiting := metrics.DeletionsWaiting.WithLabelValues(r.rules.Ring.Name)
	metrics.DeletionTimeouts.WithLabelValues(r.rules.Ring.Name).Add(0)
	defer waiting.Set(0)
	cachedUID := func(key stamp.ID) (_ types.UID, gone bool) {
		obj := emptyObject(key.Resource.GroupVersionKind())
		err := r.member.GetCache().Get(ctx, key.NamespacedName, obj, client.UnsafeDisableDeepCopy)
		return obj.UID, apierrors.IsNotFound(err)
	}
	deleting, rounds := func(n reportRecord) bool { return n.deleting }, 0
	wait.UntilWithContext(ctx, func(context.Context) {
		// Deleted objects are checked in every round, and all others once a minute.
		rounds++
		var due []stamp.ID
		for key, record := range r.reported.All {
			if record.deleting || rounds%30 == 0 {
				due = append(due, key)
			}
		}
		for _, key := range due {
			if _, gone := cachedUID(key); gone {
				r.forget(key)
			}
		}
		for key := range r.failures.Select(nil) {
			if _, gone := cachedUID(key); gone {
				r.failures.Delete(key)
			}
		}
		for owner, d := range r.deletions.Select(nil) {
			if uid, _ := cachedUID(d.key); uid != owner {
				r.deletions.Delete(owner)
			}
		}
		waiting.Set(float64(len(r.reported.Select(deleting))))
	}, 2*time.Second)
	return nil
}
