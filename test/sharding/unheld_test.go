package sharding

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestTheRingNamesObjectsThatNobodyWillHold(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	const spec = `
members: {type: Leases, namespace: $SCOPE}
resources:
- {resource: configmaps}
- {resource: services, owners: [{resource: configmaps}]}
- {resource: serviceaccounts, owners: [{resource: configmaps}]}
- {resource: secrets, owners: [{resource: serviceaccounts}]}`
	s.StartRing(spec)
	r := s.newReplica("a", cluster.Config, ctrl.Options{})
	s.join(r, shard.Options{})
	testbed.Must(t, ctrl.NewControllerManagedBy(r.Member).For(&corev1.Secret{}).
		Watches(&corev1.ConfigMap{}, handler.Funcs{}).
		Complete(shard.Guard(r.Member, &corev1.Secret{},
			reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
				log.add(req.Name)
				return ctrl.Result{}, nil
			}))))
	s.run(r)

	// The Secret of another namespace is not the Ring's concern.
	s.Create(&corev1.Secret{ObjectMeta: newScope(t).Meta("elsewhere")})
	chain := []client.Object{
		&corev1.ConfigMap{ObjectMeta: s.Meta("root")},
		&corev1.Service{ObjectMeta: s.Meta("service"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}},
		&corev1.ServiceAccount{ObjectMeta: s.Meta("account")},
		&corev1.Secret{ObjectMeta: s.Meta("worker")},
	}
	for i, obj := range chain {
		if i > 0 {
			testbed.Must(t, ctrl.SetControllerReference(chain[i-1], obj, r.GetScheme()))
		}
		s.Create(obj)
	}
	ring := s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonObjectsUnheld)
	testbed.Must(t, testbed.Contains(message(ring, v1alpha1.ConditionAssigned),
		"no partition: Secret "+s.Name+"/worker. ", "add {resource: services} to the owners of serviceaccounts"))

	s.EditRing(strings.Replace(spec, "serviceaccounts, owners: [", "serviceaccounts, owners: [{resource: services}, ", 1))
	log.await(t, "worker", 1)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
}

func TestUnownedDependentsAreSharedUnlessHidden(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string][]string{"Ignore": {"0", "supplied"}, "Hide": {"0"}} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			s := newScope(t)
			s.StartRing(strings.Replace(ringSpec, "{resource: secrets,", "{resource: secrets, whenUnowned: "+policy+",", 1))
			s.Create(&corev1.Secret{ObjectMeta: s.Meta("supplied")})
			s.dependentOf(s.fill()[0])
			s.awaitSecrets(s.start("a", shard.Options{}, (&journal{}).record), want...)
		})
	}
}
