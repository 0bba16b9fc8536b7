package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
	"github.com/signet-k8s/signet/pkg/shard/internal/trial"
)

// ErrFenced is why a write was not sent: the Lease under which the work began has run out, or the
// member has none. It is also the cause with which such work is cancelled.
var ErrFenced = inflight.ErrFenced

// Member is one replica's place in a Ring. As a manager.Manager it has its own cache, client and
// runnables; the rest, such as the scheme, the probes and the API reader, are its parent's.
type Member struct {
	manager.Manager

	log        logr.Logger
	started    atomic.Bool
	membership *member.Member
	cache      *partitioncache.Cache
	client     client.Client
	runnables  *runnables
	ring       string
	httpClient *http.Client
	unguarded  unguardedReporter
	moves      moveCounts
	reconciles reconcileCounts
	meter      load.Meter
	gate       trial.Gate
	guards     sync.Map // has each guard as a key
	hands      sync.Map // has each *inHand as a key
	scope      cacheScope
	missing    *missing
	liveReads  bool
	sliceSize  int64
	// isServer is set on the Signet server's own members, which need no more than their share.
	isServer    bool
	wholeCaches atomic.Int64
}

var _ manager.Manager = &Member{}

// Join makes a Member that runs for as long as mgr does, leader or not. Start mgr, not the Member.
// It fails if mgr has cache or client options and opts does not.
// If the Member lacks a right, the Ring takes no such members or etcd is restored, mgr stops with an error that says
// so.
func Join(mgr manager.Manager, opts Options) (*Member, error) {
	m, err := newMember(mgr, opts, mgr.Elected())
	if err != nil {
		return nil, err
	}
	return m, mgr.Add(everyReplica{m})
}

// everyReplica runs a Member without leader election. It also hides GetCache, or the manager would wait for that cache.
type everyReplica struct{ manager.Runnable }

func (everyReplica) NeedLeaderElection() bool { return false }

// New makes a Member that the caller runs with [Member.Start]. Use it for a member that comes and
// goes while mgr runs, and [Join] otherwise.
func New(mgr manager.Manager, opts Options) (*Member, error) { return newMember(mgr, opts, nil) }

func newMember(mgr manager.Manager, opts Options, mayStand <-chan struct{}) (*Member, error) {
	if problems := validation.IsDNS1123Label(opts.Ring); len(problems) > 0 {
		return nil, fmt.Errorf("shard.Options.Ring %q is not a Ring's name: %s", opts.Ring, problems[0])
	}
	if opts.SliceSize < 0 {
		return nil, fmt.Errorf("shard.Options.SliceSize must not be negative, but is %d", opts.SliceSize)
	}
	electionNamespace, err := opts.electionNamespace()
	if err != nil {
		return nil, err
	}
	var builtin member.Builtin
	server, isServer := mgr.(member.Server)
	if isServer {
		builtin = server.Builtin()
	} else {
		if err := checkOptionsPassed(mgr, opts); err != nil {
			return nil, err
		}
	}
	m := &Member{
		Manager: mgr, ring: opts.Ring, log: mgr.GetLogger().WithName("shard").WithValues("ring", opts.Ring),
		runnables: &runnables{warm: make(chan struct{})},
	}
	m.scope = cacheScope{opts: opts.Cache, scheme: mgr.GetScheme()}
	m.liveReads = !opts.DisableLiveReads
	m.sliceSize = int64(cmp.Or(opts.SliceSize, defaultSliceSize))
	m.isServer = isServer
	m.missing = &missing{member: m, readers: map[miss]map[inflight.Key]bool{}}
	m.membership, err = member.New(member.Options{
		Ring: opts.Ring, Name: opts.Name, BuiltinNamespace: builtin.Namespace,
		LeaseDuration: opts.LeaseDuration, GracePeriod: opts.GracePeriod, LeaseAnnotations: builtin.LeaseAnnotations,
		Revision: opts.Revision, DisableTerminationLog: opts.DisableTerminationLog, Pool: opts.Pool, Weight: opts.Weight,
		Load: m.reportLoad, Activity: m.reportActivity, NamesWork: !isServer,
		ElectionNamespace: electionNamespace, MayStand: mayStand, CheckRing: m.checkGuardedKinds,
		Log: m.log, Config: mgr.GetConfig(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
		WriteClient: opts.Client.HTTPClient,
		Namespaces:  m.scope.namespaces,
	})
	if err != nil {
		return nil, err
	}
	m.gate.Record, m.gate.Clear = m.membership.RecordWork, m.reportCleared
	opts.Cache.Scheme, opts.Cache.Mapper, opts.Cache.HTTPClient = mgr.GetScheme(), mgr.GetRESTMapper(),
		cmp.Or(opts.Cache.HTTPClient, mgr.GetHTTPClient())
	cacheOpts := partitioncache.Options{
		Ring: opts.Ring, Tracker: m.membership.Tracker, Rewound: m.membership.Rewound, Log: m.log, Cache: opts.Cache,
		NewCache: opts.NewCache,
	}
	cacheOpts.CallsForElection = func(ring *v1alpha1.Ring) bool {
		return opts.WithoutRing == Elect && !m.membership.Joinable(ring)
	}
	m.cache, err = partitioncache.New(mgr.GetConfig(), cacheOpts)
	if err != nil {
		return nil, fmt.Errorf("making the member's cache: %w", err)
	}
	m.httpClient = request.WrapClient(m.membership.FencedClient, m.inspectWrites)
	m.client, err = m.newClient(opts)
	if err != nil {
		return nil, fmt.Errorf("making the member's client: %w", err)
	}
	return m, nil
}

// Start runs the member until ctx ends or one of its runnables fails. It then hands its share over, lets running
// reconciles finish, and leaves the Ring. It can be called only once, and not after Join.
func (m *Member) Start(ctx context.Context) error {
	if m.started.Swap(true) {
		return errors.New("the member has already been started")
	}
	ctx = logr.NewContext(ctx, m.log)
	defer m.exportMetrics()()
	ring, stopMembership, err := m.membership.Start(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer stopMembership()

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// The cache must outlast ctx, until the last reconcile has returned.
	caching, stopCache := context.WithCancel(context.WithoutCancel(ctx))
	var cacheRunning, leaseHeld sync.WaitGroup
	defer cacheRunning.Wait()
	defer stopCache()
	m.membership.AddFailureSource(caching, m.cache)
	m.membership.AddFailureSource(caching, &unlistedKinds{m})
	cacheRunning.Go(func() { fail(m.cache.Run(caching, ring)) })
	cacheRunning.Go(func() { m.reportUnheld(caching) })
	cacheRunning.Go(func() { m.missing.run(caching) })
	if !m.isServer {
		cacheRunning.Go(func() { m.reportUndecodable(caching) })
		cacheRunning.Go(func() { m.sendCanaries(caching) })
		cacheRunning.Go(func() { m.releaseInSlices(caching) })
	}

	stopped := make(chan struct{})
	leaseHeld.Go(func() {
		// A member that joined before its controllers can run would take partitions and serve none.
		select {
		case <-m.runnables.warm:
			fail(m.membership.HoldLease(running, stopped))
		case <-running.Done():
		}
	})
	controllers, stopControllers := context.WithCancel(caching)
	if m.cache.WaitForCacheSync(running) {
		m.runnables.start(controllers, fail)
	}

	<-running.Done()
	if ctx.Err() == nil {
		err = context.Cause(running)
	} else {
		m.departInSlices(caching)
	}
	m.membership.Tracker.ShutDown()
	stopControllers()
	if !m.runnables.wait() {
		m.log.Info("Leaving although a controller has not stopped, since none of its guarded work is running")
	}
	close(stopped)
	leaseHeld.Wait()
	return err
}

func (m *Member) newGuard(obj client.Object, reconciler reconcile.Reconciler) reconcile.Reconciler {
	kind, err := apiutil.GVKForObject(obj, m.GetScheme())
	if err != nil {
		return reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, reconcile.TerminalError(fmt.Errorf("guarding %T: %w", obj, err))
		})
	}
	g := &guard{
		kind: kind, next: reconciler, tracker: m.membership.Tracker, locate: m.cache.Locate, labels: m.cache.Labels,
		live: m.GetAPIReader(), announce: m.cache.Announce, takeInHand: m.takeInHand, meter: &m.meter,
		tenantOf: m.tenantOf, reconciles: &m.reconciles, admit: m.admit,
		tombstones: tombstones{byName: map[client.ObjectKey]*tombstone{}},
	}
	m.guards.Store(g, nil)
	m.cache.AddGuard(kind.GroupKind(), g)
	m.membership.AddFailureSource(context.Background(), &g.liveReads)
	g.blockage.othersWait = g.othersWait
	if !m.isServer {
		m.membership.AddFailureSource(context.Background(), &g.blockage)
	}
	return g
}

// ReadyzCheck is a check for the manager's AddReadyzCheck. It stops a rollout of a version that cannot serve, and
// otherwise leaves the Pod, and so the program's webhooks, in their Service.
//
// It fails for up to ten seconds while the member joins. After that, it fails only while the member cannot serve and an
// older one does. It never waits for a share, or for a cache that needs a conversion webhook, which may be the Pod's
// own.
func (m *Member) ReadyzCheck(*http.Request) error {
	if m.runnables.isEmpty() {
		return errors.New("no controller is built on the member: pass it to SetupWithManager in place of the manager")
	}
	if m.cache.AwaitsConversion() {
		return nil
	}
	return m.membership.Ready()
}

// Add adds a runnable, such as a controller, that runs on every replica. The member joins the Ring
// once it has at least one runnable, and the caches of its controllers have synced. A handover waits
// only for reconcilers that are wrapped in [Guard].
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
	opts.EnableWarmup = new(true) // Warmup is the only way to learn that a controller's sources have synced.
	return opts
}

// GetCache returns the member's cache. In a reconcile it reads as the client does. Elsewhere it has only the share.
func (m *Member) GetCache() cache.Cache { return reader{Cache: m.cache.Cache, member: m} }

// GetFieldIndexer returns the indexer of the member's cache.
func (m *Member) GetFieldIndexer() client.FieldIndexer { return m.cache.Cache }

// GetClient returns a client that reads from the member's cache, and whose writes fail with
// [ErrFenced] while the member has no live Lease. In a reconcile or a webhook its reads give the
// unsharded answer. Elsewhere, or with [OwnShare], a list gives the share. A dependent that it writes gets its owner's
// partition, even if the webhook is down. Stamps that have been copied into a Pod template or a selector are left out.
func (m *Member) GetClient() client.Client { return m.client }

// GetHTTPClient returns an HTTP client whose writes are fenced and stamped as GetClient's are.
func (m *Member) GetHTTPClient() *http.Client { return m.httpClient }

// GetConfig returns a configuration for clients whose writes are fenced and stamped as GetClient's are.
func (m *Member) GetConfig() *rest.Config {
	fenced := rest.CopyConfig(m.Manager.GetConfig())
	fenced.Wrap(m.membership.Tracker.Fence)
	fenced.Wrap(m.inspectWrites)
	return fenced
}

// LeaseName returns the member's name in the Ring's table, or nothing while it has no live Lease.
// It changes each time the member joins.
func (m *Member) LeaseName() string { return m.membership.Tracker.Snapshot().LeaseName }

// Partitions returns the partitions that the member is reconciling. An elected member has all that a Ring can have.
func (m *Member) Partitions() v1alpha1.PartitionSet {
	state := m.membership.Tracker.Snapshot()
	return state.Granted.Difference(state.Pending.Partitions)
}
