// Package shardtest runs a project's controllers on two members of a Ring, against the API server of its
// envtest, and moves objects between them. It needs no Signet server.
//
// The server's own webhook and backfill run in the test's process, so objects are stamped as in a cluster.
// The API server must be able to reach that process on loopback. Only the table is different: it changes
// when the test says so, and at no other time.
//
// Every function returns an error, so any test framework will do. None waits for longer than a minute.
package shardtest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/pkg/shard"
)

var errClosed = errors.New("the Ring is closed")

// Ring is a Ring with two members. It is safe for concurrent use, and makes one change at a time.
type Ring struct {
	opts   Options
	server *server
	// replicas are replaced only while changing is held.
	replicas [2]atomic.Pointer[replica]

	changing sync.Mutex
	// shares is what each replica holds, or will once the change that was last asked for is done.
	shares [2]v1alpha1.PartitionSet
	table  table.Table
	closed bool
}

// Start installs the Ring CRD, creates the Ring, stamps the objects that exist, and starts two members with
// half of the partitions each. ctx limits only the start. Call [Ring.Close] at the end of the test.
//
// Rings can run at the same time on one API server if their names differ and their scopes do not overlap.
func Start(ctx context.Context, opts Options) (*Ring, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	server, err := newServer(ctx, opts.Config, opts.Ring)
	if err != nil {
		return nil, err
	}
	r := &Ring{opts: opts, server: server}
	if err := r.start(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Ring) start(ctx context.Context) error {
	// The server registers no webhook for a Ring without a table.
	if err := r.writeTable(ctx, nil); err != nil {
		return err
	}
	if err := r.server.start(ctx); err != nil {
		return err
	}
	for i := range r.replicas {
		if err := r.startReplica(i); err != nil {
			return err
		}
	}
	n := int(r.opts.Ring.Spec.Partitions)
	r.shares[0] = v1alpha1.FirstPartitions(n / 2)
	r.shares[1] = v1alpha1.FirstPartitions(n).Difference(r.shares[0])
	return r.handOver(ctx)
}

// Holder returns the member that holds an object, which is the manager that Options.SetUp was given.
// It waits until the object has its stamps, and fails if the Ring does not cover it or it is between members.
func (r *Ring) Holder(ctx context.Context, obj client.Object) (*shard.Member, error) {
	partition, err := r.partitionOf(ctx, obj)
	if err != nil {
		return nil, err
	}
	for i := range r.replicas {
		if member := r.replicas[i].Load().Member; member.Partitions().Has(partition) {
			return member, nil
		}
	}
	return nil, fmt.Errorf("no member holds %T %s now: a handover is under way", obj, client.ObjectKeyFromObject(obj))
}

// Move hands each object over to the other member. Its owners and dependents move with it, and so does
// any other object of its partition.
//
// Move returns once the old holder's reconciles have returned and the new holder's cache has the object.
// The new holder may not have reconciled it yet. If ctx ends first, the move stays half done: Move with
// no objects finishes it, and Move with the same objects gives them back.
func (r *Ring) Move(ctx context.Context, objs ...client.Object) error {
	var moved v1alpha1.PartitionSet
	for _, obj := range objs {
		partition, err := r.partitionOf(ctx, obj)
		if err != nil {
			return err
		}
		moved.Insert(partition)
	}
	return r.swap(ctx, moved)
}

// MoveAll is [Ring.Move] for every object: the members swap their shares.
func (r *Ring) MoveAll(ctx context.Context) error {
	return r.swap(ctx, v1alpha1.FirstPartitions(v1alpha1.MaxPartitions))
}

func (r *Ring) swap(ctx context.Context, moved v1alpha1.PartitionSet) error {
	return r.change(ctx, func() error {
		a, b := r.shares[0], r.shares[1]
		r.shares[0] = a.Difference(moved).Union(b.Intersection(moved))
		r.shares[1] = b.Difference(moved).Union(a.Intersection(moved))
		return nil
	})
}

// Stop stops a member as SIGTERM would: its running reconciles may finish. The other member then gets all
// of its objects, and a new member with none takes its place.
func (r *Ring) Stop(ctx context.Context, member *shard.Member) error {
	return r.replace(ctx, member, func(old *replica) error { return old.stop(ctx) })
}

// Crash is [Ring.Stop] for a member that dies. None of its further requests reaches the API server, and its
// reconciles are cancelled at once. They must then return, because a goroutine cannot be killed.
// Crash does not wait for the Lease to run out.
func (r *Ring) Crash(ctx context.Context, member *shard.Member) error {
	return r.replace(ctx, member, func(old *replica) error { return old.crash(ctx, r.server) })
}

func (r *Ring) replace(ctx context.Context, member *shard.Member, end func(*replica) error) error {
	return r.change(ctx, func() error {
		for i := range r.replicas {
			if old := r.replicas[i].Load(); old.Member == member {
				if err := end(old); err != nil {
					return err
				}
				r.shares[i], r.shares[1-i] = v1alpha1.PartitionSet{}, r.shares[0].Union(r.shares[1])
				return r.startReplica(i)
			}
		}
		return errors.New("that is not one of the Ring's two running members: get one from Holder")
	})
}

// change calls edit, and then hands partitions over until the members hold their shares.
func (r *Ring) change(ctx context.Context, edit func() error) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if r.closed {
		return errClosed
	}
	if err := edit(); err != nil {
		return err
	}
	return r.handOver(ctx)
}

// Close stops the members, takes the stamps off, and deletes the Ring, its webhook and its Leases. The CRD, the
// members' namespace and the test's objects stay. It returns the error of a member that has failed.
func (r *Ring) Close() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if r.closed {
		return nil
	}
	r.closed = true
	// A test's own context has ended by the time that its clean-ups run.
	ctx := context.Background()
	var errs []error
	for i := range r.replicas {
		if running := r.replicas[i].Load(); running != nil {
			errs = append(errs, running.stop(ctx))
		}
	}
	return errors.Join(append(errs, r.server.close(ctx))...)
}

func (r *Ring) partitionOf(ctx context.Context, obj client.Object) (int, error) {
	kind, err := apiutil.GVKForObject(obj, r.opts.Scheme)
	if err != nil {
		return 0, err
	}
	return r.server.partitionOf(ctx, kind.GroupKind(), client.ObjectKeyFromObject(obj))
}
