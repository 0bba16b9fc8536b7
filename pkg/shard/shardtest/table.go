package shardtest

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

// handOver gives the replicas their shares by the coordinator's protocol: it grants a partition only after the
// other member has answered a table without it. It can follow a call that was cut short.
func (r *Ring) handOver(ctx context.Context) error {
	rows := make([]table.Row, len(r.replicas))
	err := r.awaitEach(ctx, func(ctx context.Context, i int, replica *replica) error {
		lease, err := r.leaseOf(ctx, replica)
		if err != nil {
			return err
		}
		old := r.table.RowOf(lease.UID)
		rows[i] = table.Row{
			Name: lease.Name, LeaseUID: lease.UID, LeaseDuration: v1alpha1.MaxLeaseDurationSeconds * time.Second,
			Partitions: old.Partitions.Intersection(r.shares[i]),
			Releasing:  old.Partitions.Union(old.Releasing).Difference(r.shares[i]),
		}
		if rows[i].IsReleasing() {
			rows[i].ReleasingEpoch = r.table.Epoch + 1
		}
		return nil
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(rows, table.Row.IsReleasing) {
		if err := r.release(ctx, rows); err != nil {
			return err
		}
	}
	for i := range rows {
		rows[i].Partitions, rows[i].Releasing, rows[i].ReleasingEpoch = r.shares[i], v1alpha1.PartitionSet{}, 0
	}
	if err := r.writeTable(ctx, rows); err != nil {
		return err
	}
	return r.awaitEach(ctx, func(_ context.Context, i int, replica *replica) error {
		if has := replica.Partitions(); has != r.shares[i] {
			return fmt.Errorf("%s has taken up partitions %q of %q", replica.name, has, r.shares[i])
		}
		return nil
	})
}

// release writes rows that take partitions away, and waits for the members' answers.
func (r *Ring) release(ctx context.Context, rows []table.Row) error {
	if err := r.writeTable(ctx, rows); err != nil {
		return err
	}
	return r.awaitEach(ctx, func(ctx context.Context, i int, replica *replica) error {
		if !rows[i].IsReleasing() {
			return nil
		}
		lease, err := r.leaseOf(ctx, replica)
		if err != nil {
			return err
		}
		answer, err := v1alpha1.ParseAnswer(lease.Annotations)
		if err == nil && (answer.Epoch < rows[i].ReleasingEpoch || !answer.Held.Intersection(rows[i].Releasing).IsEmpty()) {
			return fmt.Errorf("%s has not let go, so it probably has a reconcile that is still running", replica.name)
		}
		return err
	})
}

// awaitEach waits until check passes for both replicas, and fails at once if either has stopped.
func (r *Ring) awaitEach(ctx context.Context, check func(context.Context, int, *replica) error) error {
	return await(ctx, func(ctx context.Context) error {
		for i := range r.replicas {
			if err := r.replicas[i].Load().checkRunning(); err != nil {
				return err
			}
		}
		for i := range r.replicas {
			if err := check(ctx, i, r.replicas[i].Load()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Ring) leaseOf(ctx context.Context, replica *replica) (*coordinationv1.Lease, error) {
	lease, name := &coordinationv1.Lease{}, replica.LeaseName()
	if name == "" {
		return nil, fmt.Errorf("%s has not joined: SetUp must add a controller to it, and that controller's caches must sync",
			replica.name)
	}
	return lease, r.server.client.Get(ctx, client.ObjectKey{
		Namespace: r.opts.Ring.Spec.Members.Namespace, Name: name,
	}, lease)
}

// writeTable needs no lock on the Ring's version, because the table has no other writer.
func (r *Ring) writeTable(ctx context.Context, rows []table.Row) error {
	r.table = table.Table{Epoch: r.table.Epoch + 1, Rows: slices.Clone(rows)}
	ring := r.opts.Ring.DeepCopy()
	r.table.Write(&ring.Status)
	if err := r.server.client.Status().Patch(ctx, ring, client.MergeFrom(r.opts.Ring)); err != nil {
		return fmt.Errorf("writing the table: %w", err)
	}
	return nil
}
