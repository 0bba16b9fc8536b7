package sharding

import (
	"context"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAMemberSeesItsOwnChildrenWhileTheServerIsDown(t *testing.T) {
	s := newScope(t)
	s.StartRing(
		ringSpec +
			`- {resource: serviceaccounts, owners: [{resource: configmaps, nameExpression: "object.metadata.labels['of']"}]}`,
	)
	const partition = 7
	owner, ctx := s.fill()[partition], t.Context()
	contexts := make(chan context.Context, 100)
	a := s.start("a", shard.Options{Cache: s.ownNamespace()},
		func(ctx context.Context, _ *replica, req ctrl.Request) (ctrl.Result, error) {
			if req.Name == owner.Name {
				contexts <- context.WithoutCancel(ctx)
			}
			return ctrl.Result{}, nil
		})
	reconciling, c := <-contexts, a.GetClient()
	testbed.Must(t, server.Stop())
	defer func() {
		var err error
		server, err = cluster.StartServer(ctx)
		testbed.Must(t, err)
	}()
	child := func(name string) *corev1.Secret {
		secret := &corev1.Secret{ObjectMeta: s.Meta(name)}
		testbed.Must(t, ctrl.SetControllerReference(owner, secret, a.GetScheme()))
		return secret
	}
	check := func(what string, obj metav1.Object, want string) {
		t.Helper()
		testbed.Equal(t, "the partition of "+what, obj.GetLabels()[s.partition], want)
	}
	want := strconv.Itoa(partition)

	unstamped := child("by-another-client")
	s.Create(unstamped)
	check("another client's object, which shows that the webhook is down", unstamped, "")
	unowned := &corev1.Secret{ObjectMeta: s.Meta("unowned")}
	testbed.Must(t, c.Create(reconciling, unowned))
	check("an unowned object", unowned, "")

	typed := child("typed")
	testbed.Must(t, c.Create(ctx, typed))
	check("a typed object", typed, want)
	generic := &unstructured.Unstructured{}
	testbed.Must(t, a.GetScheme().Convert(child("unstructured"), generic, nil))
	testbed.Must(t, c.Create(ctx, generic))
	check("an unstructured object", generic, want)
	fromClientset, err := kubernetes.NewForConfigOrDie(a.GetConfig()).CoreV1().Secrets(s.Name).
		Create(ctx, child("clientset"), metav1.CreateOptions{})
	testbed.Must(t, err)
	check("a clientset's object", fromClientset, want)
	named := &corev1.ServiceAccount{ObjectMeta: s.Meta("named", "of", owner.Name)}
	testbed.Must(t, c.Create(reconciling, named))
	check("an object that names its owner", named, want)
	for _, when := range []string{"an apply", "a second apply"} {
		applied := corev1ac.Secret("applied", s.Name).WithOwnerReferences(
			metav1ac.OwnerReference().WithAPIVersion("v1").WithKind("ConfigMap").WithName(owner.Name).WithUID(owner.UID))
		testbed.Must(t, c.Apply(ctx, applied, client.FieldOwner("controller")))
		stored := &corev1.Secret{}
		testbed.Must(t, s.Client.Get(ctx, client.ObjectKey{Namespace: s.Name, Name: "applied"}, stored))
		check("an object after "+when, stored, want)
	}
	s.awaitSecrets(a, "applied", "by-another-client", "clientset", "typed", "unowned", "unstructured")

	typed.Labels = map[string]string{"set": "whole"}
	testbed.Must(t, c.Update(ctx, typed))
	check("an object whose labels an update replaced", typed, want)
	before := typed.DeepCopy()
	typed.Labels = map[string]string{"set": "again"}
	testbed.Must(t, c.Patch(ctx, typed, client.MergeFrom(before)))
	check("an object whose labels a patch replaced", typed, want)
	testbed.Equal(t, "the label that the patch set", typed.Labels["set"], "again")
	testbed.Eventually(t, func() error {
		testbed.Must(t, c.Get(ctx, client.ObjectKeyFromObject(typed), before))
		return testbed.Contains(before.Labels["set"], "again")
	})
	typed = before.DeepCopy()
	typed.Labels = nil
	testbed.Must(t, c.Patch(ctx, typed, client.MergeFrom(before)))
	check("an object whose labels a patch removed", typed, want)
	testbed.Equal(t, "the number of its labels", len(typed.Labels), 1)
}

func TestAChildOutsideTheRingsScopeIsNotStamped(t *testing.T) {
	t.Parallel()
	s, outside := newScope(t), newScope(t)
	s.StartRing(
		`{members: {type: Leases, namespace: $SCOPE}, resources: [{resource: namespaces}, {resource: secrets, owners: ` +
			`[{resource: namespaces}]}]}`,
	)
	r, contexts := s.newReplica("a", cluster.Config, ctrl.Options{}), make(chan context.Context, 10)
	s.join(r, shard.Options{})
	testbed.Must(t, ctrl.NewControllerManagedBy(r.Member).For(&corev1.Namespace{}).
		Complete(shard.Guard(r.Member, &corev1.Namespace{},
			reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
				contexts <- context.WithoutCancel(ctx)
				return ctrl.Result{}, nil
			}))))
	s.run(r)
	ctx, owner, child := <-contexts, &corev1.Namespace{}, &corev1.Secret{ObjectMeta: outside.Meta("child")}
	testbed.Must(t, r.GetClient().Get(ctx, client.ObjectKey{Name: s.Name}, owner))
	testbed.Must(t, ctrl.SetControllerReference(owner, child, r.GetScheme()))
	testbed.Must(t, r.GetClient().Create(ctx, child))
	testbed.Equal(t, "the number of its labels", len(child.Labels), 0)
}
