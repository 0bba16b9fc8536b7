package sharding

import (
	"fmt"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestTheMirrorExample(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	_, err := s.Kubectl(t.Context(), "", "apply", "-f", testbed.Path("examples/mirror/rbac.yaml"), "-f",
		testbed.Path("examples/mirror/ring.yaml"))
	testbed.Must(t, err)
	s.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}},
		`{"metadata":{"labels":{"example.com/mirror":"true"}}}`)
	binary, err := testbed.Build(t.Context(), "./examples/mirror")
	testbed.Must(t, err)
	credentials, err := s.ServiceAccount(t.Context(), "mirror-system", "mirror")
	testbed.Must(t, err)
	kubeconfig, err := s.WriteKubeconfig(credentials)
	testbed.Must(t, err)
	var replicas [2]*testbed.Process
	for i := range replicas {
		replicas[i], err = s.Run(binary, "--kubeconfig", kubeconfig, "--ring=mirror", "--lease-duration=3s")
		testbed.Must(t, err)
		t.Cleanup(replicas[i].Kill)
	}
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "mirror"}}
	members := func(n int) {
		t.Helper()
		s.Await(ring, func() error { return testbed.SharedEvenly(ring, n) })
	}
	objects := s.fill()
	mirrored := func(value string) {
		t.Helper()
		for _, obj := range objects {
			s.Patch(obj, fmt.Sprintf(`{"data":{"value":%q}}`, value))
		}
		for _, obj := range objects {
			secret := &corev1.Secret{ObjectMeta: s.Meta(obj.Name)}
			s.Await(secret, func() error {
				if string(secret.Data["value"]) != value || !metav1.IsControlledBy(secret, obj) {
					return fmt.Errorf("the Secret is %v", secret)
				}
				return nil
			})
		}
	}
	members(2)
	mirrored("first")
	testbed.Must(t, s.Client.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(s.Name)))
	mirrored("first")

	replicas[0].Signal(syscall.SIGSTOP)
	members(1)
	mirrored("while one is paused")
	replicas[0].Signal(syscall.SIGCONT)
	members(2)
	testbed.Must(t, replicas[1].Stop())
	mirrored("on the one that was paused")
}

func TestServersShareBuiltinRingsAndMembersOutliveThem(t *testing.T) {
	builtin, leases, log := newScope(t), newScope(t), &journal{}
	builtin.StartRing("resources: [{group: apps, resource: deployments, finalizer: {}}]")
	leases.StartRing(ringSpec + "failurePolicy: Fail")
	objects := leases.fill()
	leases.settle(leases.start("a", shard.Options{}, log.record))
	log.await(t, "a saw 0", 1)

	second, err := cluster.StartServer(t.Context())
	testbed.Must(t, err)
	builtin.AwaitMembers(2)
	var deployments []*appsv1.Deployment
	for i := range 10 {
		deployments = append(deployments, testbed.Deployment(builtin.Meta(fmt.Sprint(i))))
		builtin.Create(deployments[i])
	}
	versions := map[string]string{}
	for _, obj := range deployments {
		builtin.Await(obj, func() error {
			if len(obj.Status.Conditions) != 1 {
				return fmt.Errorf("%s has conditions %v", obj.Name, obj.Status.Conditions)
			}
			return nil
		})
		versions[obj.Name] = obj.ResourceVersion
	}

	testbed.Must(t, server.Stop())
	builtin.AwaitMembers(1)
	// By the time this one has its condition, the other server has taken over and queued the rest.
	last := testbed.Deployment(builtin.Meta("last"))
	builtin.Create(last)
	builtin.Await(last, func() error {
		if len(last.Status.Conditions) != 1 {
			return fmt.Errorf("it has conditions %v", last.Status.Conditions)
		}
		return nil
	})
	testbed.Must(t, second.Stop())
	for _, obj := range deployments {
		builtin.Await(obj, func() error { return nil })
		testbed.Equal(t, "the resourceVersion after a handover", obj.ResourceVersion, versions[obj.Name])
	}

	leases.Patch(objects[0], `{"data":{"servers":"none"}}`)
	log.await(t, "a saw 0", 2)
	server, err = cluster.StartServer(t.Context())
	testbed.Must(t, err)
}
