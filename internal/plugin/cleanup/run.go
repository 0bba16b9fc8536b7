package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/text"
)

const (
	// webhookRemovalDelay is how long API servers get to stop calling a deleted webhook, and to store the
	// objects that it has stamped. Until then a stamp can still appear.
	webhookRemovalDelay = 3 * time.Second
	// maxPasses limits the repeated passes. It is reached only if a patch keeps failing or something keeps stamping.
	maxPasses = 4
)

// Run removes what the Inventory lists. The Rings are deleted first, which stops a running server
// from stamping. Their finalizers come off last, so that an interrupted cleanup can still read them.
func (j *Job) Run(ctx context.Context) error {
	for _, name := range j.Rings {
		ring := j.rings[name]
		if err := j.cluster.Client.Delete(ctx, ring,
			client.Preconditions{UID: &ring.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Ring %s: %w", name, err)
		}
	}
	if err := j.removeStamps(ctx); err != nil {
		return err
	}
	if err := j.Incomplete(); err != nil {
		return err
	}
	for _, name := range j.Rings {
		if err := j.removeRingFinalizer(ctx, j.rings[name]); err != nil {
			return fmt.Errorf("removing Ring %s: %w", name, err)
		}
	}
	return nil
}

// removeStamps makes passes over the objects until one that began after the webhooks were gone finds no stamp.
func (j *Job) removeStamps(ctx context.Context) error {
	var webhooksGoneAt time.Time
	if len(j.Rings) > 0 { // A server, or the garbage collector, may have just deleted the webhook.
		webhooksGoneAt = time.Now().Add(webhookRemovalDelay)
	}
	for passes := 1; ; passes++ {
		// A server that had not yet seen the Ring go may have put its webhook back.
		deleted, err := j.deleteWebhooks(ctx)
		if err != nil {
			return err
		}
		if deleted {
			webhooksGoneAt = time.Now().Add(webhookRemovalDelay)
		}
		webhooksGone := time.Now().After(webhooksGoneAt)
		found, err := j.unstampAll(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case webhooksGone && err == nil && found == 0:
			return nil
		case passes > maxPasses && err != nil:
			return fmt.Errorf("%w\nFix that and run this again", err)
		case passes > maxPasses:
			return errors.New(
				"the stamps keep coming back. If a GitOps tool re-creates the Ring or applies its labels, remove them there, and " +
					"run this again",
			)
		}
		if wait := time.Until(webhooksGoneAt); wait > 0 {
			j.progress.Working("Waiting for the API servers to drop the webhook")
			if !sleep.For(ctx, wait) {
				return ctx.Err()
			}
		}
	}
}

func (j *Job) deleteWebhooks(ctx context.Context) (deleted bool, err error) {
	configs, err := j.listWebhooks(ctx, j.names.Has)
	if err != nil {
		return false, err
	}
	for _, config := range configs {
		if err := j.cluster.Client.Delete(ctx, &config,
			client.Preconditions{UID: &config.UID}); client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("deleting webhook configuration %s: %w", config.Name, err)
		}
		j.progress.Done("Deleted MutatingWebhookConfiguration %s", config.Name)
	}
	return len(configs) > 0, nil
}

// removeRingFinalizer takes Signet's finalizer, and no other, off a deleted Ring.
func (j *Job) removeRingFinalizer(ctx context.Context, deleted *v1alpha1.Ring) error {
	ring := &v1alpha1.Ring{}
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := j.cluster.Client.Get(ctx, client.ObjectKeyFromObject(deleted), ring); err != nil {
			return err
		}
		if ring.UID != deleted.UID {
			return errors.New("it has been created anew. If a GitOps tool does that, remove the Ring there first")
		}
		before := ring.DeepCopy()
		if !controllerutil.RemoveFinalizer(ring, v1alpha1.RingFinalizer) {
			return nil
		}
		return j.cluster.Client.Patch(ctx, ring, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	others := slices.DeleteFunc(ring.Finalizers, func(name string) bool { return name == v1alpha1.RingFinalizer })
	if err == nil && len(others) > 0 {
		j.progress.Done("Ring %s now waits only for finalizers that are not Signet's: %s", ring.Name,
			text.Enumerate(others, 5))
	} else {
		j.progress.Done("Deleted Ring %s", deleted.Name)
	}
	return nil
}
