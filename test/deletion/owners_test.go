package deletion_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) manifest(obj client.Object, changes ...func(client.Object)) string {
	for _, change := range changes {
		change(obj)
	}
	ref := reference(obj)
	obj.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	text, err := yaml.Marshal(obj)
	testbed.Must(s.t, err)
	return string(text)
}

func TestOwnerLabelChanges(t *testing.T) {
	s := begin(t, shop)
	a, b, other := s.deployment("a"), s.deployment("b"), create(s, &corev1.ServiceAccount{ObjectMeta: s.Meta("other")})
	moved, freed := s.configMap("moved", label("app", "a")), s.configMap("freed", label("app", "a"))
	shared := s.configMap("shared", label("app", "a"), ownedBy(other))
	s.awaitReconciled(a, "3 dependents")

	s.Patch(moved, `{"metadata":{"labels":{"app":"b"}}}`)
	s.Patch(shared, `{"metadata":{"labels":{"app":"b"}}}`)
	s.Patch(freed, `{"metadata":{"labels":{"app":null}}}`)
	s.awaitOwners(moved, b)
	s.awaitOwners(shared, other, b)
	s.awaitOwners(freed)
	s.awaitReconciled(a, "0 dependents")
	s.awaitReconciled(b, "2 dependents: ConfigMap/moved, ConfigMap/shared")

	s.delete(a)
	s.AwaitGone(a)
	s.awaitCollector()
	s.expectAlive(moved, freed, shared)
}

func TestFormerOwnerIsDeletedBeforeTheReferenceChanges(t *testing.T) {
	s := begin(t, shop)
	a, b := s.deployment("a"), s.deployment("b")
	moved, stays := s.configMap("moved", label("app", "a")), s.configMap("stays", label("app", "a"))
	secret := s.secret("secret", label("config", "moved"))
	s.awaitReconciled(a, "2 dependents")
	s.EditRing(shop + notServed) // It holds the backfill up, as a queue or a change of leader would.
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonSuspended)

	s.Patch(moved, `{"metadata":{"labels":{"app":"b"}}}`)
	s.delete(a)
	s.AwaitGone(stays, a)
	s.EditRing(shop)
	s.awaitOwners(moved, b)
	s.expectAlive(moved, secret)
}

func TestMissingOwner(t *testing.T) {
	s := begin(t, shop+`
- resource: services
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]`)
	config := s.configMap("config", label("app", "late"))
	service := create(s, &corev1.Service{
		ObjectMeta: s.Meta("service", "app", "late"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone},
	})
	s.awaitEvent(config, "Warning OwnerNotFound", "Deployment/late does not exist")
	s.awaitReconciled(service, "False OwnerNotFound", "Deployment/late does not exist")
	s.awaitCollector()
	s.awaitOwners(config)
	s.awaitOwners(service)
	s.expectAlive(config, service)

	late := s.deployment("late")
	s.awaitOwners(config, late)
	s.awaitReconciled(service, "True Stamped")
}

func TestOwnersThatTheCollectorCannotFollow(t *testing.T) {
	// With one partition, these objects are among those that the owner's deletion looks at.
	s := begin(t, shop+`
- group: scheduling.k8s.io
  resource: priorityclasses
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['$SCOPE']"}]
partitions: 1`)
	a := s.deployment("a")
	named := create(s, &schedulingv1.PriorityClass{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-named"},
	}, label(s.Name, "a"))
	byHand := create(s, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-by-hand"}}, ownedBy(a))
	ref := reference(a)
	ref.APIVersion = "apps/v1beta1"
	outdated := s.configMap("outdated", refersTo(ref))
	s.awaitEvent(named, "Warning OwnerNotFound", "a cluster-scoped object cannot have a namespaced owner")
	s.awaitOwners(named)
	s.AwaitLabel(byHand, v1alpha1.PartitionLabel(s.Name), "0")

	s.delete(a)
	s.AwaitGone(a)
	s.awaitCollector()
	s.expectAlive(named, byHand, outdated)
}

func TestUserWhoMayOnlyCreateAndUpdate(t *testing.T) {
	s := begin(t, shop)
	user := s.Name
	s.Create(
		&rbacv1.Role{ObjectMeta: s.Meta("author"), Rules: []rbacv1.PolicyRule{
			// kubectl replace reads the resourceVersion first.
			{
				APIGroups: []string{"", "apps"}, Resources: []string{"configmaps", "deployments"},
				Verbs: []string{"get", "create", "update"},
			},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: s.Meta("author"),
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "author"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
		})
	kubectl := func(verb string, obj client.Object, changes ...func(client.Object)) error {
		_, err := s.Kubectl(t.Context(), s.manifest(obj, changes...), verb, "--as", user, "--validate=false", "-f", "-")
		return err
	}
	configMap := func(labels ...string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: s.Meta("config", labels...)}
	}
	a, b, config := testbed.Deployment(s.Meta("a")), s.deployment("b"), configMap()

	// The role takes a moment.
	testbed.Eventually(t, func() error { return kubectl("create", testbed.Deployment(s.Meta("a"))) })
	testbed.Must(t, kubectl("create", configMap("app", "a")))
	s.awaitReconciled(a, "1 dependent")
	testbed.Eventually(t, func() error {
		err := kubectl("replace", testbed.Deployment(s.Meta("a", "replaced", "yes")))
		if err != nil { // Only a write of the Deployment's controller may come between kubectl's read and its update.
			testbed.Must(t, testbed.Contains(err.Error(), "(Conflict)"))
		}
		return err
	})
	testbed.Must(t, kubectl("replace", configMap("app", "a", "replaced", "yes")))
	s.read(a)
	if len(a.Finalizers) != 1 {
		t.Errorf("the replaced Deployment has the finalizers %v", a.Finalizers)
	}
	s.awaitOwners(config, a)

	if err := kubectl("replace", configMap("app", "a"), ownedBy(b)); err == nil ||
		!strings.Contains(err.Error(), "cannot set an ownerRef") {
		t.Errorf("got %v, want the admission plugin to refuse a reference of the user's own", err)
	}
	testbed.Must(t, kubectl("replace", configMap("app", "b")))
	s.awaitOwners(config, b)
	s.awaitReconciled(b, "1 dependent")
	testbed.Must(t, kubectl("replace", configMap()))
	s.awaitOwners(config)
}

func TestDroppingTheExpressionTakesTheReferencesOff(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config := s.configMap("config", label("app", "a"))
	s.awaitOwners(config, a)
	s.EditRing(strings.Replace(shop, `, nameExpression: "object.metadata.labels['app']"`, "", 1))
	s.awaitOwners(config)
	s.awaitUnstamped(config)
}
