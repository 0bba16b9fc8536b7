// Package shardtest tests pkg/shard/shardtest on a control plane with no Ring CRD and no server.
package shardtest

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/pkg/shard/shardtest"
	"github.com/signet-k8s/signet/test/testbed"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{Bare: true, CRDs: []string{testbed.Path("examples/ledger/crds")}},
		func(_ context.Context, c *testbed.Cluster) error {
			cluster = c
			return nil
		})
}

// ConfigMaps are roots, keyed by a label if they have it. Secrets are their dependents.
// The key "one" is in partition 8, and "two" in partition 2, so they start on different members.
const ringSpec = `
partitions: 12
members: {type: Leases, namespace: $SCOPE}
resources:
- {resource: configmaps, keyExpression: "object.metadata.labels['key']"}
- {resource: secrets, owners: [{resource: configmaps}]}
`

type scope struct {
	*testbed.Scope
	t *testing.T
}

func newScope(t *testing.T) scope {
	t.Parallel()
	return scope{cluster.NewScope(t), t}
}

func (s scope) options(setUp func(ctrl.Manager) error) shardtest.Options {
	return shardtest.Options{Config: cluster.Config, Ring: s.ParseRing(ringSpec), SetUp: setUp}
}

func (s scope) start(opts shardtest.Options) *shardtest.Ring {
	s.t.Helper()
	ring, err := shardtest.Start(s.t.Context(), opts)
	testbed.Must(s.t, err)
	s.t.Cleanup(func() { testbed.Must(s.t, ring.Close()) })
	return ring
}

func (s scope) holder(ring *shardtest.Ring, obj client.Object) *shard.Member {
	s.t.Helper()
	member, err := ring.Holder(s.t.Context(), obj)
	testbed.Must(s.t, err)
	return member
}

func (s scope) configMap(name string, labels ...string) *corev1.ConfigMap {
	s.t.Helper()
	obj := &corev1.ConfigMap{ObjectMeta: s.Meta(name, labels...)}
	s.Create(obj)
	return obj
}

func (s scope) awaitData(obj *corev1.ConfigMap, key, want string) {
	s.t.Helper()
	s.Await(obj, func() error {
		if obj.Data[key] != want {
			return fmt.Errorf("%s has %s=%q, want %q", obj.Name, key, obj.Data[key], want)
		}
		return nil
	})
}

// reconcileWith returns a SetUp for a controller of ConfigMaps, which writes an object back if change says so.
// The controller has the same name on each member and in each test.
func reconcileWith(
	newChange func(*shard.Member) func(context.Context, *corev1.ConfigMap) bool,
) func(ctrl.Manager) error {
	return func(mgr ctrl.Manager) error {
		change := newChange(mgr.(*shard.Member))
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).
			WithOptions(controller.Options{MaxConcurrentReconciles: 2}).
			Complete(shard.Guard(mgr, &corev1.ConfigMap{},
				reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
					obj := &corev1.ConfigMap{}
					if err := mgr.GetClient().Get(ctx, req.NamespacedName, obj); err != nil {
						return ctrl.Result{}, client.IgnoreNotFound(err)
					}
					if obj.Data == nil {
						obj.Data = map[string]string{}
					}
					if !change(ctx, obj) {
						return ctrl.Result{}, nil
					}
					return ctrl.Result{}, mgr.GetClient().Update(ctx, obj)
				})))
	}
}

// sign is a change that records which member has the object.
func sign(member *shard.Member) func(context.Context, *corev1.ConfigMap) bool {
	return func(_ context.Context, obj *corev1.ConfigMap) bool {
		before := obj.Data["by"]
		obj.Data["by"] = member.LeaseName()
		return obj.Data["by"] != before
	}
}

// receive fails the test if nothing comes within a minute.
func receive[T any](t *testing.T, what string, from <-chan T) (got T) {
	t.Helper()
	testbed.Eventually(t, func() error {
		select {
		case got = <-from:
			return nil
		default:
			return fmt.Errorf("still waiting for %s", what)
		}
	})
	return got
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if mismatch := testbed.Contains(fmt.Sprint(err), parts...); mismatch != nil {
		t.Error(mismatch)
	}
}
