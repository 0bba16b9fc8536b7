package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

const concurrency = 8

// unstampAll tries to unstamp every stamped object once. It returns how many it found, and the first error.
func (j *Job) unstampAll(ctx context.Context) (found int, firstErr error) {
	deleted := j.deletedRingRules()
	for _, res := range j.resources {
		var workers errgroup.Group
		var done, failed atomic.Int64
		workers.SetLimit(concurrency)
		listErr := j.cluster.Source(metav1.NamespaceAll).Each(ctx, res, func(obj *stamp.Object) error {
			if j.held.Get(obj.ID()) != "" ||
				!slices.ContainsFunc(deleted, func(rules stamp.Stamper) bool { return rules.HasStamps(obj) }) {
				return nil
			}
			found++
			workers.Go(func() error {
				err := j.unstamp(ctx, obj, deleted)
				if held, isHeld := errors.AsType[objects.HeldError](err); isHeld {
					j.held.Set(obj.ID(), held.Why)
					j.progress.Done("Left Signet's labels on %s, because %s", scan.Name(obj), held.Why)
					return nil
				}
				if err != nil {
					failed.Add(1)
					return fmt.Errorf("%s: %w", scan.Name(obj), err)
				}
				j.progress.Working("Unstamping %s: %d", res.GroupResource(), done.Add(1))
				return nil
			})
			return nil
		})
		if err := workers.Wait(); err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("could not unstamp %s of %s, such as %w",
				text.Count(int(failed.Load()), "object"), res.GroupResource(), err))
		}
		firstErr = cmp.Or(firstErr, client.IgnoreNotFound(listErr))
		if n := int(done.Load()); n > 0 {
			j.progress.Done("Unstamped %s of %s", text.Count(n, "object"), res.GroupResource())
		}
	}
	return found, firstErr
}

// deletedRingRules compiles each Ring as if it were being deleted. A Ring that no longer exists is assumed
// to have been Builtin, because only that type leaves a condition to remove.
func (j *Job) deletedRingRules() (all []stamp.Stamper) {
	for name := range j.names {
		ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: name, DeletionTimestamp: new(metav1.Now())}}
		if known := j.rings[name]; known != nil {
			ring.Spec.Members, ring.Status.Members = known.Spec.Members, known.Status.Members
		}
		rules, _ := stamp.Compile(ring, "", j.cluster.Catalog.Resolve) // A Ring with no resources always compiles.
		all = append(all, stamp.Stamper{Rules: rules, Shards: rules.Shards(&ring.Status)})
	}
	return all
}

func (j *Job) unstamp(ctx context.Context, obj *stamp.Object, deleted []stamp.Stamper) error {
	id := obj.ID()
	return notfound.Ignore(retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if obj == nil {
			obj, err = j.cluster.Objects.Get(ctx, id)
			if obj == nil {
				return err
			}
		}
		if step := stamp.Unstamp(obj, deleted); !obj.Carries(step.Meta) {
			_, err = j.cluster.Objects.Stamp(ctx, obj, step)
		}
		obj = nil
		return err
	}), id.Name)
}
