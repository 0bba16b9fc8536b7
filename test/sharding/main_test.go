// Package sharding tests the coordinator, pkg/shard and the drain on a real API server.
package sharding

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	// Only tests that do not run in parallel may replace the server.
	server *testbed.Server
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{}, func(ctx context.Context, c *testbed.Cluster) (err error) {
		cluster = c
		server, err = c.StartServer(ctx)
		return err
	})
}

// ConfigMaps are roots, keyed by a label if they have it. Secrets are their dependents.
const ringSpec = `
partitions: 12
members: {type: Leases, namespace: $SCOPE}
resources:
- {resource: configmaps, keyExpression: "object.metadata.labels['key']"}
- {resource: secrets, owners: [{resource: configmaps}]}
`

const partitions = 12

type scope struct {
	*testbed.Scope
	t                *testing.T
	partition, drain string
}

func newScope(t *testing.T) scope {
	s := cluster.NewScope(t)
	return scope{s, t, v1alpha1.PartitionLabel(s.Name), v1alpha1.DrainLabel(s.Name)}
}

// startRing is the start of most tests.
func startRing(t *testing.T) scope {
	t.Parallel()
	s := newScope(t)
	s.StartRing(ringSpec)
	return s
}

// keyIn returns a key of that partition.
func keyIn(partition int) string {
	for i := 0; ; i++ {
		if key := strconv.Itoa(i); v1alpha1.PartitionOf(key, partitions) == partition {
			return key
		}
	}
}

// fill creates one ConfigMap in each partition, named after it.
func (s scope) fill() []*corev1.ConfigMap {
	var all []*corev1.ConfigMap
	for p := range partitions {
		all = append(all, &corev1.ConfigMap{ObjectMeta: s.Meta(strconv.Itoa(p), "key", keyIn(p))})
		s.Create(all[p])
	}
	return all
}

// replica is a manager with a member, in this process.
type replica struct {
	*shard.Member
	mgr  ctrl.Manager
	name string
	// frozen makes its Lease requests hang, which to the coordinator is a paused process.
	frozen atomic.Bool
	// network, if set before the replica runs, makes its requests.
	network func(*http.Request, http.RoundTripper) (*http.Response, error)
	// lists has the label selector of each list request.
	lists  sync.Map
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (s scope) newReplica(name string, credentials *rest.Config, mgrOpts ctrl.Options) *replica {
	s.t.Helper()
	r, restConfig := &replica{name: name, done: make(chan struct{})}, rest.CopyConfig(credentials)
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
			if r.frozen.Load() && strings.Contains(request.URL.Path, "/leases") {
				<-request.Context().Done()
				return nil, request.Context().Err()
			}
			if query := request.URL.Query(); !query.Has("watch") && query.Has("labelSelector") {
				r.lists.Store(query.Get("labelSelector"), true)
			}
			if r.network != nil {
				return r.network(request, next)
			}
			return next.RoundTrip(request)
		})
	})
	mgrOpts.Metrics = metricsserver.Options{BindAddress: "0"}
	mgrOpts.Controller = config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 4}
	mgrOpts.GracefulShutdownTimeout = new(2 * time.Minute)
	var err error
	r.mgr, err = ctrl.NewManager(restConfig, mgrOpts)
	testbed.Must(s.t, err)
	return r
}

func (s scope) join(r *replica, opts shard.Options) {
	s.t.Helper()
	opts.Ring, opts.Name = s.Name, r.name
	if opts.LeaseDuration == 0 {
		opts.LeaseDuration = 2 * time.Minute // Only tests of fencing should see one run out.
	}
	var err error
	r.Member, err = shard.Join(r.mgr, opts)
	testbed.Must(s.t, err)
}

func (s scope) run(r *replica) *replica {
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	go func() {
		r.err = r.mgr.Start(ctx)
		close(r.done)
	}()
	s.t.Cleanup(func() {
		if err := r.stop(); errors.Is(err, context.DeadlineExceeded) {
			s.t.Errorf("%s did not stop: %v", r.name, err)
		}
	})
	return r
}

func (r *replica) stop() error {
	r.cancel()
	<-r.done
	return r.err
}

// reconcileFunc is a test's reconciler of ConfigMaps.
type reconcileFunc func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error)

// start runs a replica whose controller ignores updates that leave a ConfigMap's data alone.
func (s scope) start(name string, opts shard.Options, do reconcileFunc) *replica {
	s.t.Helper()
	r := s.newReplica(name, cluster.Config, ctrl.Options{})
	s.join(r, opts)
	s.addController(r, do)
	return s.run(r)
}

func (s scope) addController(r *replica, do reconcileFunc) {
	s.t.Helper()
	dataChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !maps.Equal(e.ObjectOld.(*corev1.ConfigMap).Data, e.ObjectNew.(*corev1.ConfigMap).Data)
	}}
	testbed.Must(s.t, ctrl.NewControllerManagedBy(r.Member).For(&corev1.ConfigMap{}, builder.WithPredicates(dataChanged)).
		Owns(&corev1.Secret{}).
		Complete(shard.Guard(r.Member, &corev1.ConfigMap{},
			reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) { return do(ctx, r, req) }))))
}

// settle waits until the replicas are the Ring's members, and each works on its share.
func (s scope) settle(replicas ...*replica) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		ring := s.Ring()
		for _, r := range replicas {
			if row := rowOf(ring, r.LeaseName()); row == nil || row.Partitions != r.Partitions().String() {
				return fmt.Errorf("%s works on %q, and its row is %+v", r.name, r.Partitions(), row)
			}
		}
		return testbed.SharedEvenly(ring, len(replicas))
	})
}

func rowOf(ring *v1alpha1.Ring, name string) *v1alpha1.MemberStatus {
	for i, row := range ring.Status.Members {
		if row.Name == name {
			return &ring.Status.Members[i]
		}
	}
	return nil
}

// journal records what reconcilers saw.
type journal struct {
	mu     sync.Mutex
	counts map[string]int
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.counts == nil {
		j.counts = map[string]int{}
	}
	j.counts[entry]++
}

func (j *journal) count(entry string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.counts[entry]
}

func (j *journal) await(t *testing.T, entry string, times int) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if n := j.count(entry); n < times {
			return fmt.Errorf("%q happened %d times, want %d", entry, n, times)
		}
		return nil
	})
}

// record is a reconciler that notes "<replica> saw <name>" or "<replica> missed <name>".
func (j *journal) record(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
	err := r.GetCache().Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
	if err == nil {
		j.add(r.name + " saw " + req.Name)
	} else {
		j.add(r.name + " missed " + req.Name)
	}
	return ctrl.Result{}, client.IgnoreNotFound(err)
}

func message(ring *v1alpha1.Ring, conditionType string) string {
	return meta.FindStatusCondition(ring.Status.Conditions, conditionType).Message
}
