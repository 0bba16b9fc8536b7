package named_test

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// fleet starts shards that speak the protocol of kubernetes-controller-sharding, and fails the test
// if two of them have one root.
type fleet struct {
	t       *testing.T
	members v1alpha1.Members

	mu sync.Mutex
	// holders has a root's shard from its first reconcile there until that shard lets go or stops.
	// That is stricter than timing reconciles, and needs no luck to catch an overlap.
	holders map[string]string
}

func newFleet(t *testing.T, members v1alpha1.Members) *fleet {
	return &fleet{t: t, members: members, holders: map[string]string{}}
}

func (f *fleet) hold(root, shard string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if other, held := f.holders[root]; held && other != shard {
		f.t.Errorf("shard %s reconciles %s, which shard %s has not let go of", shard, root, other)
	}
	f.holders[root] = shard
}

func (f *fleet) letGo(shard string, of func(root string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for root, holder := range f.holders {
		if holder == shard && of(root) {
			delete(f.holders, root)
		}
	}
}

func (f *fleet) holder(root string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.holders[root]
}

// shard reconciles Secrets by copying all their labels to a ConfigMap that they control.
type shard struct {
	*fleet
	name string
	// crashes is whether it stops without releasing its Lease.
	crashes       bool
	leaseDuration time.Duration
	// deaf is whether it carries on as if it had not been asked to drain.
	deaf atomic.Bool

	client client.Client
	stop   func()
}

func (f *fleet) start(name string) *shard {
	f.t.Helper()
	return f.run(&shard{name: name})
}

// run starts a shard and waits until it holds its Lease.
func (f *fleet) run(s *shard) *shard {
	f.t.Helper()
	s.fleet, s.leaseDuration = f, cmp.Or(s.leaseDuration, 2*time.Minute)
	leases, err := coordinationclient.NewForConfig(cluster.Config)
	testbed.Must(f.t, err)
	mgr, err := ctrl.NewManager(cluster.Config, ctrl.Options{
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Cache:          cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{f.members.Label: s.name})},
		LeaderElection: true,
		LeaderElectionResourceLockInterface: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: f.members.Namespace, Name: s.name},
			Labels:    f.members.LeaseSelector.MatchLabels,
			Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: s.name},
		},
		LeaderElectionReleaseOnCancel: !s.crashes,
		LeaseDuration:                 &s.leaseDuration,
		RenewDeadline:                 new(s.leaseDuration * 3 / 4),
		RetryPeriod:                   new(500 * time.Millisecond),
	})
	testbed.Must(f.t, err)
	s.client = mgr.GetClient()
	reconciler, err := controller.NewUnmanaged(s.name, controller.Options{Reconciler: s, SkipNameValidation: new(true)})
	testbed.Must(f.t, err)
	testbed.Must(
		f.t,
		reconciler.Watch(source.Kind(mgr.GetCache(), &corev1.Secret{},
			&handler.TypedEnqueueRequestForObject[*corev1.Secret]{})),
	)
	// The manager releases the Lease only after this has returned.
	testbed.Must(f.t, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		defer f.letGo(s.name, func(string) bool { return true })
		return reconciler.Start(ctx)
	})))

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil && !s.crashes {
			f.t.Errorf("shard %s: %v", s.name, err)
		}
	})
	f.t.Cleanup(s.stop)
	select {
	case <-mgr.Elected():
	case <-time.After(time.Minute):
		f.t.Fatalf("shard %s did not get its Lease", s.name)
	}
	return s
}

func (s *shard) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	root := &corev1.Secret{}
	if err := s.client.Get(ctx, req.NamespacedName, root); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if _, drain := root.Labels[s.members.DrainLabel]; drain && !s.deaf.Load() {
		s.letGo(s.name, func(name string) bool { return name == root.Name })
		answer := client.MergeFromWithOptions(root.DeepCopy(), client.MergeFromWithOptimisticLock{})
		delete(root.Labels, s.members.Label)
		delete(root.Labels, s.members.DrainLabel)
		return ctrl.Result{}, s.client.Patch(ctx, root, answer)
	}
	s.hold(root.Name, s.name)

	dependent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: root.Namespace, Name: root.Name + "-copy"}}
	_, err := ctrl.CreateOrUpdate(ctx, s.client, dependent, func() error {
		dependent.Labels = root.Labels
		return ctrl.SetControllerReference(root, dependent, s.client.Scheme())
	})
	return ctrl.Result{RequeueAfter: time.Second}, err
}
