package shard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Member is one replica's place in a Ring. As a manager.Manager it has its own cache, client and
// runnables; the rest, such as the scheme, the probes and the API reader, are its parent's.
type Member struct {
	manager.Manager

	opts    Options
	log     logr.Logger
	started atomic.Bool

	gate      *gate
	feeds     *feedSet
	graves    *graveyard
	runnables *runnables

	liveReaders  liveReaders
	ringFailures failures
	// leaseFailed is when a write of the Lease last failed, and leaseWritten when the last good one was sent.
	leaseFailed, leaseWritten atomic.Pointer[time.Time]

	cache      cache.Cache
	client     client.Client
	httpClient *http.Client
	// control is uncached and unfenced, and knows Rings and Leases whatever the user's scheme.
	control client.WithWatch
}

var _ manager.Manager = &Member{}

// Join makes a Member that runs for as long as mgr does, leader or not. Start mgr, not the Member.
// If the Member lacks a right or the Ring takes no such members, mgr stops with an error that says so.
func Join(mgr manager.Manager, opts Options) (*Member, error) {
	m, err := New(mgr, opts)
	if err != nil {
		return nil, err
	}
	return m, mgr.Add(everyReplica{m})
}

// everyReplica also hides the Member's cache, which the manager would wait for.
type everyReplica struct{ manager.Runnable }

func (everyReplica) NeedLeaderElection() bool { return false }

// New makes a Member that the caller runs with [Member.Start]. Use it for a member that comes and
// goes while mgr runs, and [Join] otherwise.
func New(mgr manager.Manager, opts Options) (*Member, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	m := &Member{
		Manager: mgr, opts: opts, log: mgr.GetLogger().WithName("shard").WithValues("ring", opts.Ring),
		gate: newGate(opts.GracePeriod), graves: &graveyard{}, runnables: newRunnables(),
	}
	m.feeds = newFeedSet(m)
	var err error
	if m.control, err = newControlClient(mgr); err != nil {
		return nil, err
	}
	if m.cache, err = m.newCache(); err != nil {
		return nil, fmt.Errorf("making the member's cache: %w", err)
	}
	if m.client, err = m.newClient(); err != nil {
		return nil, fmt.Errorf("making the member's client: %w", err)
	}
	return m, nil
}

// Start runs the member until ctx ends or one of its runnables fails. It then lets running
// reconciles finish, and leaves the Ring. It can be called once; Join sees to that.
func (m *Member) Start(ctx context.Context) error {
	if m.started.Swap(true) {
		return errors.New("the member has already been started")
	}
	// The Lease, the table and the caches are needed until the last reconcile has returned.
	support, endSupport := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), m.log))
	var supporting sync.WaitGroup
	defer supporting.Wait()
	defer endSupport()

	if err := m.checkRights(ctx, m.ringRights()); err != nil {
		return ignoreIfStopped(ctx, err)
	}
	supporting.Go(func() { m.watchRing(support) })
	ring, err := m.awaitRing(ctx)
	if err == nil {
		err = m.checkRights(ctx, m.memberRights(ring))
	}
	if err != nil {
		return ignoreIfStopped(ctx, err)
	}
	drains, err := newDrainer(m)
	if err != nil {
		return err
	}
	m.feeds.begin(ring)
	supporting.Go(func() { m.followTable(support) })
	supporting.Go(func() { m.recheckReads(support) })
	supporting.Go(func() { drains.run(support) })
	supporting.Go(func() { m.reportProblems(support, drains) })

	group, running := errgroup.WithContext(ctx)
	controllers, stopControllers := context.WithCancel(support)
	stopped := make(chan struct{})
	supporting.Go(func() {
		if err := m.cache.Start(support); err != nil {
			m.runnables.fail(err)
		}
	})
	group.Go(func() error { return m.runnables.start(running, controllers, m.cache) })
	group.Go(func() error {
		// A member whose controllers cannot run would take partitions and serve none.
		if m.runnables.awaitWarm(running) {
			return m.keepMembership(running, support, stopped)
		}
		return nil
	})

	<-running.Done()
	m.gate.shutDown()
	stopControllers()
	m.runnables.wait()
	close(stopped)
	return group.Wait()
}

func ignoreIfStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Add adds a runnable, such as a controller, that runs on every replica. The member joins the Ring
// once it has one, and its controllers have their caches. A handover waits only for reconcilers that
// are wrapped in [Member.Guard].
func (m *Member) Add(runnable manager.Runnable) error {
	if elected, ok := runnable.(manager.LeaderElectionRunnable); ok && elected.NeedLeaderElection() {
		return fmt.Errorf("%T needs leader election: add it to the manager, not to the member", runnable)
	}
	return m.runnables.add(runnable)
}

// GetControllerOptions returns the parent's options, without leader election.
func (m *Member) GetControllerOptions() config.Controller {
	opts := m.Manager.GetControllerOptions()
	opts.NeedLeaderElection = new(false)
	opts.EnableWarmup = new(true) // That is how a controller tells that its sources are up.
	return opts
}

// GetCache returns the cache that holds the member's partitions.
func (m *Member) GetCache() cache.Cache { return m.cache }

// GetFieldIndexer returns the indexer of the member's cache.
func (m *Member) GetFieldIndexer() client.FieldIndexer { return m.cache }

// GetClient returns a client that reads from the member's cache, and whose writes fail with
// [ErrFenced] while the member has no live Lease. Lists see only the member's partitions.
func (m *Member) GetClient() client.Client { return m.client }

// GetHTTPClient returns an HTTP client whose writes are fenced as GetClient's are.
func (m *Member) GetHTTPClient() *http.Client { return m.httpClient }

// GetConfig returns a configuration for clients whose writes are fenced as GetClient's are.
func (m *Member) GetConfig() *rest.Config {
	fenced := rest.CopyConfig(m.Manager.GetConfig())
	fenced.Wrap(m.fence)
	return fenced
}

// LeaseName returns the member's name in the Ring's table, or nothing while it has no live Lease.
// It changes each time the member joins.
func (m *Member) LeaseName() string { return m.gate.snapshot().leaseName }

// Partitions returns the partitions that the member is reconciling.
func (m *Member) Partitions() v1alpha1.PartitionSet { return m.gate.snapshot().active }
