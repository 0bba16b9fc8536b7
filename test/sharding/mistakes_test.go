package sharding

import (
	"context"
	"fmt"
	"testing"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// awaitMetric waits until one of the members' metrics has a value for the scope's Ring.
func (s scope) awaitMetric(name string, want float64) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		families, err := metrics.Registry.Gather()
		testbed.Must(s.t, err)
		for _, family := range families {
			for _, series := range family.GetMetric() {
				if family.GetName() != "signet_member_"+name || series.GetLabel()[0].GetValue() != s.Name {
					continue
				}
				if got := series.GetGauge().GetValue() + series.GetCounter().GetValue(); got != want {
					return fmt.Errorf("%s is %v, want %v", name, got, want)
				}
				return nil
			}
		}
		return fmt.Errorf("there is no series of %s", name)
	})
}

func TestAReplicaIsReadyOnceItHasJoined(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	notReady := func(r *replica, why string) {
		t.Helper()
		testbed.Eventually(t, func() error { return testbed.Contains(fmt.Sprint(r.ReadyzCheck(nil)), why) })
	}
	empty := s.newReplica("empty", cluster.Config, ctrl.Options{})
	s.join(empty, shard.Options{})
	notReady(empty, "no controller is built on the member")

	a := s.start("a", shard.Options{}, log.record)
	notReady(a, "there is no Ring "+s.Name)
	s.awaitMetric("ready", 0)

	s.StartRing("{partitions: 1, members: {type: Leases, namespace: $SCOPE}, resources: [{resource: configmaps}]}")
	s.settle(a)
	b := s.start("b", shard.Options{}, log.record)
	awaitReady(t, a, b)
	testbed.Equal(t, "the partitions of a ready replica that is not needed", b.Partitions().Len(), 0)
	s.awaitMetric("ready", 2)
	s.awaitMetric("partitions", 1)
	s.awaitMetric("partitions_gained_total", 1)

	testbed.Must(t, s.Client.Delete(t.Context(), s.Ring()))
	s.awaitMetric("partitions_lost_total", 1)
	s.awaitMetric("ready", 0)
	testbed.Equal(t, "the readiness of a replica whose fault all share", a.ReadyzCheck(nil), nil)
}

func TestAControllerWithoutTheGuardIsReported(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]func(context.Context, client.Client, *corev1.ConfigMap) error{
		"get": func(ctx context.Context, c client.Client, obj *corev1.ConfigMap) error {
			return c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		},
		"list": func(ctx context.Context, c client.Client, _ *corev1.ConfigMap) error {
			return c.List(ctx, &corev1.SecretList{})
		},
		"write": func(ctx context.Context, c client.Client, obj *corev1.ConfigMap) error {
			return c.Patch(ctx, obj, client.MergeFrom(obj))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, log := startRing(t), &journal{}
			r := s.newReplica("a", cluster.Config, ctrl.Options{Logger: funcr.New(func(_, line string) {
				if testbed.Contains(line, "shard.Guard", `"controller"="forgetful"`) == nil {
					log.add("report")
				}
			}, funcr.Options{})})
			s.join(r, shard.Options{Cache: s.ownNamespace()})
			do := reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				defer log.add("reconcile")
				// This kind is not in the Ring, so reading it is never a mistake.
				if err := r.GetClient().List(ctx, &corev1.ServiceList{}); err != nil {
					return ctrl.Result{}, err
				}
				return ctrl.Result{}, request(ctx, r.GetClient(), &corev1.ConfigMap{ObjectMeta: s.Meta(req.Name)})
			})
			testbed.Must(t, ctrl.NewControllerManagedBy(r.Member).Named("forgetful").For(&corev1.ConfigMap{}).Complete(do))
			testbed.Must(t, ctrl.NewControllerManagedBy(r.Member).For(&corev1.ConfigMap{}).
				Complete(shard.Guard(r.Member, &corev1.ConfigMap{}, do)))
			s.settle(s.run(r))
			s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("one")}, &corev1.ConfigMap{ObjectMeta: s.Meta("two")})
			log.await(t, "reconcile", 4)
			s.awaitMetric("unguarded_requests_total", 2)
			testbed.Equal(t, "the reports in the log", log.count("report"), 1)
		})
	}
}
