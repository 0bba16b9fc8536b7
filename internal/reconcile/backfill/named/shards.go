package named

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/lease/liveness"
	"github.com/signet-k8s/signet/internal/stamp"
)

// requestTimeout keeps a request that is never answered from taking a worker for good.
const requestTimeout = 30 * time.Second

// shards reads the Leases of a Ring's shards.
type shards struct {
	rules        stamp.Stamper
	cached, live client.Reader
	clock        *lease.Clock
}

// mayBeRunning reports whether an object's controller may be at work in the object's shard. A shard that is dropped
// from names usually is, and so is the controller that takes objects with no shard.
func (s shards) mayBeRunning(ctx context.Context, obj *stamp.Object) bool {
	shard := obj.Labels[s.rules.ShardLabel]
	switch {
	case len(s.rules.Members.Names) == 0:
		return s.rules.Shards.Live(shard)
	case s.rules.Ring.Spec.Members.Liveness == nil:
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The cache can only be behind, which would make a live controller look dead.
	return slices.ContainsFunc([]client.Reader{s.cached, s.live}, func(reader client.Reader) bool {
		read, err := liveness.Read(ctx, reader, s.clock, s.rules.Ring)
		return err != nil || !read.Stopped(shard, obj.Resource.Controller)
	})
}

// confirmGone reads the Lease of a shard that a root is about to leave without a drain. The
// table lags behind a shard that has come back under the same name and is already at work.
func (s shards) confirmGone(ctx context.Context, obj *stamp.Object, goal stamp.Goal, step stamp.Step) error {
	members, shard := s.rules.Members, obj.Labels[s.rules.ShardLabel]
	if members.ShardDrainLabel == "" || goal.Claim != nil || shard == "" || shard == step.Meta.Labels[s.rules.ShardLabel] {
		return nil
	}
	selector, err := members.LeaseSelector()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	own := &coordinationv1.Lease{}
	err = s.live.Get(ctx, client.ObjectKey{Namespace: s.rules.Ring.Spec.Members.Namespace, Name: shard}, own)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading the Lease of shard %s: %w", shard, err)
	}
	if members.ReadLease(own).Problem == "" && selector.Matches(labels.Set(own.Labels)) {
		return apierrors.NewConflict(obj.Resource.GroupResource(), obj.Name, errors.New("its shard has come back"))
	}
	return nil
}
