package backfill

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/stamp"
)

// skipped has the resources that sweeps leave out because their lists fail. Each is tried again on its own, so that it
// neither holds up the others nor has them listed again at every try.
type skipped struct {
	objects  *objects.Client
	progress *progress.Record
	// sweep asks for a sweep of a namespace, or of allNamespaces.
	sweep func(namespace string)

	resources syncmap.Map[*stamp.Resource, bool]
	// due has the resources to try again, and relapses spaces the first tries of those whose sweeps keep failing.
	due      workqueue.TypedRateLimitingInterface[*stamp.Resource]
	relapses workqueue.TypedRateLimiter[*stamp.Resource]
}

func newSkipped(from *objects.Client, record *progress.Record, sweep func(string), interval time.Duration) *skipped {
	const firstPause = 250 * time.Millisecond
	return &skipped{
		objects: from, progress: record, sweep: sweep, due: newRetryQueue[*stamp.Resource](firstPause, longestPause),
		relapses: workqueue.NewTypedItemExponentialFailureRateLimiter[*stamp.Resource](firstPause, interval),
	}
}

func (s *skipped) has(res *stamp.Resource) bool { return s.resources.Get(res) }

// add takes a resource whose list has failed. Its fault stays until a sweep has listed it.
func (s *skipped) add(res *stamp.Resource, err error) {
	s.resources.Set(res, true)
	s.recordFault(res, err)
	s.due.AddAfter(res, s.relapses.When(res))
}

// swept takes a resource of which a sweep has seen every object.
func (s *skipped) swept(res *stamp.Resource) {
	s.recordFault(res, nil)
	s.relapses.Forget(res)
}

// retry lists a resource to no purpose but to see that it can. All are then swept, because what is known of owners is
// built anew only by a sweep of all.
func (s *skipped) retry(ctx context.Context, res *stamp.Resource) {
	err := s.objects.EachMetadata(ctx, res, allNamespaces, "", func(*stamp.Object) error { return nil })
	switch {
	case ctx.Err() != nil:
	case err != nil:
		s.recordFault(res, err)
		s.due.AddRateLimited(res)
	default:
		s.due.Forget(res)
		s.resources.Delete(res)
		s.sweep(allNamespaces)
	}
}

func (s *skipped) recordFault(res *stamp.Resource, err error) {
	activity := "listing " + res.GroupResource().String()
	if err != nil {
		err = fmt.Errorf("%s: %w", activity, err)
	}
	s.progress.SetFault(activity, err)
}
