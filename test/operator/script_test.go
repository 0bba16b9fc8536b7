// Package operator_test runs one script against an operator unsharded and on members of a Ring, through moves and an
// outage of the server. After each step, the objects must be the same in all of them, apart from the stamps.
package operator_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	leaseDuration = 2 * time.Minute
	appCount      = 8
	ringSpec      = `
members: {type: Leases, namespace: $SCOPE}
resources:
- {resource: configmaps, keyExpression: "object.metadata.labels['key']"}
- {group: apps, resource: statefulsets, owners: [{resource: configmaps}, {resource: pods}]}
- {resource: pods, owners: [{group: apps, resource: statefulsets}]}
`
	withSecrets = ringSpec + "- {resource: secrets, owners: [{resource: configmaps}]}\n"
)

var (
	cluster *testbed.Cluster
	server  *testbed.Server
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{Workloads: true}, func(ctx context.Context, c *testbed.Cluster) (err error) {
		cluster = c
		server, err = c.StartServer(ctx)
		return err
	})
}

// site is a namespace with its own replicas of the operator.
type site struct {
	*testbed.Scope
	t     *testing.T
	name  string
	build func(namespace string) (run func(context.Context) error, _ error)
	stops []func()
}

func (s *site) startReplica() {
	run, err := s.build(s.Name)
	testbed.Must(s.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		testbed.Must(s.t, <-done)
	})
	s.t.Cleanup(stop)
	s.stops = append(s.stops, stop)
}

// replaceReplica does not wait for the handovers, so that the next step meets them.
func (s *site) replaceReplica() {
	s.startReplica()
	s.stops[0]()
	s.stops = s.stops[1:]
}

func (s *site) app(i int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: s.Meta(fmt.Sprint("app", i))}
}

func (s *site) createApp(i int, host, secret string) {
	app := s.app(i)
	app.Labels = map[string]string{"team": "a", "key": app.Name}
	app.Data = map[string]string{
		"host": host, "secret": secret, "replicas": "1", "peer": fmt.Sprint("app", (i+1)%appCount),
	}
	s.Create(app)
}

func (s *site) eachApp(do func(i int, app *corev1.ConfigMap)) {
	for i := range appCount {
		do(i, s.app(i))
	}
}

// describe returns a line for each object, without what differs between any two runs and without the object's own
// stamps.
func (s *site) describe() string {
	var apps corev1.ConfigMapList
	var secrets corev1.SecretList
	var sets appsv1.StatefulSetList
	var pods corev1.PodList
	for _, list := range []client.ObjectList{&apps, &secrets, &sets, &pods} {
		testbed.Must(s.t, s.Client.List(s.t.Context(), list, client.InNamespace(s.Name)))
	}
	var lines []string
	for _, app := range apps.Items {
		lines = append(lines, fmt.Sprint(app.Name, " ", app.Annotations, app.Finalizers))
	}
	for _, secret := range secrets.Items {
		lines = append(lines, fmt.Sprintf("secret %s=%s", secret.Name, secret.Data["password"]))
	}
	for _, set := range sets.Items {
		lines = append(lines, fmt.Sprint("set ", set.Name, " generation ", set.Generation, " ",
			slices.Sorted(maps.Keys(set.Spec.Selector.MatchLabels)), slices.Sorted(maps.Keys(set.Spec.Template.Labels))))
	}
	for _, pod := range pods.Items {
		lines = append(lines, fmt.Sprint("pod ", pod.Name, " ", pod.Status.Phase, " ", pod.Annotations))
	}
	return strings.Join(lines, "\n") + "\n"
}

// script takes each step at every site.
type script struct {
	t       *testing.T
	plain   *site
	sharded []*site
}

func (s script) do(step func(*site)) {
	step(s.plain)
	s.onMembers(step)
}

func (s script) onMembers(step func(*site)) {
	for _, sharded := range s.sharded {
		step(sharded)
	}
}

// expect waits until the unsharded site has some parts and lacks those that begin with "!", and the others equal it.
func (s script) expect(after string, parts ...string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		want := s.plain.describe()
		for _, part := range parts {
			if text, unwanted := strings.CutPrefix(part, "!"); strings.Contains(want, text) == unwanted {
				return fmt.Errorf("after %s, want %q in:\n%s", after, part, want)
			}
		}
		for _, sharded := range s.sharded {
			if diff := cmp.Diff(want, sharded.describe()); diff != "" {
				return fmt.Errorf("after %s (-unsharded +%s):\n%s", after, sharded.name, diff)
			}
		}
		return nil
	})
}

func newScript(t *testing.T) script {
	newSite := func(name, spec string, build func(string) (func(context.Context) error, error)) *site {
		s := &site{Scope: cluster.NewScope(t), t: t, name: name, build: build}
		if spec == "" {
			s.startReplica()
			return s
		}
		s.StartRing(spec)
		for range 3 {
			s.startReplica()
		}
		return s
	}
	member := func(namespace string) (func(context.Context) error, error) { return onManager(namespace, true) }
	s := script{t,
		newSite("unsharded", "", func(namespace string) (func(context.Context) error, error) {
			return onManager(namespace, false)
		}), []*site{
			newSite("only the reconciled kinds", ringSpec, member),
			newSite("every kind", withSecrets, member),
			newSite("client-go", withSecrets, onInformers),
		}}
	s.onMembers(func(s *site) { s.AwaitMembers(3) })
	return s
}

func TestShardedAsUnsharded(t *testing.T) {
	s := newScript(t)
	s.do(func(s *site) {
		s.Create(&corev1.Secret{ObjectMeta: s.Meta("supplied"), StringData: map[string]string{"password": "one"}},
			&corev1.Secret{
				ObjectMeta: s.Meta("temporary", labelTemporary, "yes"), StringData: map[string]string{"password": "brief"},
			})
		s.eachApp(func(i int, _ *corev1.ConfigMap) {
			s.createApp(i, fmt.Sprint("host", i%2), map[bool]string{true: "temporary", false: "supplied"}[i < 4])
		})
	})
	s.expect("the creates", "app7 map[apps:8 host-belongs-to:app1 peer-host:host0 pods:2]", "secret app7-out=one",
		"pod app7-0-0 Pending", "!pods:0", "!pods:1")

	s.onMembers((*site).replaceReplica)
	s.do(func(s *site) {
		s.Patch(&corev1.Secret{ObjectMeta: s.Meta("supplied")}, `{"stringData":{"password":"two"}}`)
		s.Patch(s.app(0), `{"data":{"host":"elsewhere"}}`)
	})
	s.expect("a rotation and an edit", "secret app7-out=two", "!=one", "app6 map[apps:8 host-belongs-to:app2",
		"app7 map[apps:8 host-belongs-to:app1 peer-host:elsewhere")

	s.do(func(s *site) {
		s.eachApp(func(i int, app *corev1.ConfigMap) {
			s.Patch(app, fmt.Sprintf(`{"metadata":{"labels":{"key":"moved%d"}},"data":{"host":"host%d"}}`, i, i%3))
		})
	})
	s.onMembers(func(s *site) {
		s.eachApp(func(i int, app *corev1.ConfigMap) {
			s.AwaitLabel(app, v1alpha1.PartitionLabel(s.Name),
				fmt.Sprint(v1alpha1.PartitionOf(fmt.Sprint("moved", i), v1alpha1.DefaultPartitions)))
		})
	})
	s.expect("a change of every key", "app6 map[apps:8 host-belongs-to:app0 peer-host:host1", "!generation 2")

	s.do(func(s *site) {
		s.eachApp(func(_ int, app *corev1.ConfigMap) {
			s.Patch(&corev1.Pod{ObjectMeta: s.Meta(app.Name + "-0")}, `{"metadata":{"annotations":{"first":"leader"}}}`)
			failure := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Unknown"}}`))
			testbed.Must(t, s.Client.Status().Patch(t.Context(), &corev1.Pod{ObjectMeta: s.Meta(app.Name + "-0-0")}, failure))
		})
	})
	s.expect("the failure of every worker", "!first:leader", "!Unknown", "!pods:0", "!pods:1", "pod app7-0-0 Pending")

	testbed.Must(t, server.Stop())
	s.do(func(s *site) {
		s.eachApp(func(_ int, app *corev1.ConfigMap) { s.Patch(app, `{"data":{"replicas":"2"}}`) })
		s.Patch(&corev1.Secret{ObjectMeta: s.Meta("supplied")}, `{"stringData":{"password":"three"}}`)
		s.createApp(appCount, "host0", "supplied")
	})
	s.onMembers(func(s *site) {
		// The new leaders have no stamp, and are counted all the same.
		s.eachApp(func(_ int, app *corev1.ConfigMap) {
			s.Await(app, func() error { return testbed.Contains(app.Annotations["pods"], "3") })
		})
		leader := &corev1.Pod{ObjectMeta: s.Meta("app0-1")}
		s.Await(leader, func() error { return nil })
		testbed.Equal(t, "the partition of a Pod that was made in the outage",
			leader.Labels[v1alpha1.PartitionLabel(s.Name)], "")
	})
	var err error
	server, err = cluster.StartServer(t.Context())
	testbed.Must(t, err)
	s.expect("an outage", "app8 map[apps:9 host-belongs-to:app0 peer-host:host1 pods:2]", "pod app7-1-0 Pending",
		"!pods:3", "!=two", "!apps:8")

	s.onMembers((*site).replaceReplica)
	for i, secret := range []string{"secret temporary", "secret temporary", "secret temporary", "!secret temporary"} {
		s.do(func(s *site) {
			testbed.Must(t, s.Client.Delete(t.Context(), s.app(i), client.PropagationPolicy(metav1.DeletePropagationBackground)))
		})
		s.expect("a deletion", fmt.Sprint("app8 map[apps:", appCount-i), fmt.Sprint("!app", i, "-"), secret)
	}
	s.onMembers(func(s *site) { s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned) })
}
