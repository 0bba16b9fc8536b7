package deletion_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const keep = `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`

func annotation(key, value string) func(client.Object) {
	return func(obj client.Object) {
		obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{key: value}))
	}
}

func (s scope) expectPartitionOf(owner client.Object, objects ...client.Object) {
	s.t.Helper()
	key := v1alpha1.PartitionLabel(s.Name)
	for _, obj := range objects {
		s.AwaitLabel(obj, key, owner.GetLabels()[key])
	}
}

// stampAsTheServer gives an object Signet's reference, as 72093d8 did whatever the object was.
func (s scope) stampAsTheServer(obj, owner client.Object) {
	s.t.Helper()
	asServer := s.ClientOf(s.ServiceAccount(s.t.Context(), testbed.Namespace, "signet-server"))
	ref := reference(owner)
	patch := fmt.Sprintf(`{"metadata":{"labels":{%q:%q},"ownerReferences":[{"apiVersion":%q,"kind":%q,"name":%q,`+
		`"uid":%[2]q}]}}`,
		v1alpha1.OwnerLabel(s.Name), ref.UID, ref.APIVersion, ref.Kind, ref.Name)
	testbed.Must(s.t, asServer.Patch(s.t.Context(), obj, client.RawPatch(types.StrategicMergePatchType, []byte(patch))))
	testbed.Must(s.t, testbed.Contains(fmt.Sprint(obj.GetOwnerReferences()), string(ref.UID)))
}

func TestKeepMarks(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	var kept []client.Object
	for i, mark := range []func(client.Object){
		annotation("helm.sh/resource-policy", "keep"),
		annotation("helm.sh/resource-policy", " Keep "),
		annotation("argocd.argoproj.io/sync-options", "Prune=false"),
		annotation("argocd.argoproj.io/sync-options", "Validate=false, Delete=false"),
		annotation("kustomize.toolkit.fluxcd.io/prune", "disabled"),
		label("kustomize.toolkit.fluxcd.io/prune", "disabled"),
		annotation(v1alpha1.LabelKeep, "true"),
		label(v1alpha1.LabelKeep, "true"),
	} {
		born := s.configMap(fmt.Sprint("born", i), label("app", "a"), mark)
		marked := s.configMap(fmt.Sprint("marked", i), label("app", "a"))
		s.awaitOwners(marked, a)
		mark(marked)
		testbed.Must(t, s.Client.Update(t.Context(), marked))
		testbed.Equal(t, fmt.Sprint("the references at admission, with mark ", i),
			len(born.OwnerReferences)+len(marked.OwnerReferences), 0)
		kept = append(kept, born, marked)
	}
	below := s.secret("below", label("config", "born0"))
	plain := s.configMap("plain", label("app", "a"), annotation("argocd.argoproj.io/sync-options", "Validate=false"),
		label(v1alpha1.LabelKeep, "false"))
	unmarked := s.configMap("unmarked", label("app", "a"), label(v1alpha1.LabelKeep, "true"))
	s.Patch(unmarked, `{"metadata":{"labels":{"signet.dev/keep":null}}}`)
	s.awaitOwners(unmarked, a)
	s.expectPartitionOf(a, kept...)
	s.awaitEvent(kept[0], "Normal Stamped", "will not be deleted with the owner that it names", "helm.sh/resource-policy")

	s.delete(a)
	s.AwaitGone(a, plain, unmarked)
	s.awaitCollector()
	s.expectAlive(append(kept, below)...)
}

func TestAKeptObjectFollowsItsOwnersPartition(t *testing.T) {
	s := begin(t, strings.Replace(shop, "recordCreator: true", `keyExpression: "object.metadata.labels['tenant']"`, 1))
	a := s.deployment("a", label("tenant", "first"))
	config := s.configMap("config", label("app", "a"), label(v1alpha1.LabelKeep, "true"))
	awaitKey := func(key string) {
		t.Helper()
		s.AwaitLabel(config, v1alpha1.PartitionLabel(s.Name),
			fmt.Sprint(v1alpha1.PartitionOf(key, v1alpha1.DefaultPartitions)))
	}
	awaitKey("first")
	s.Patch(a, `{"metadata":{"labels":{"tenant":"second"}}}`)
	awaitKey("second")
	s.delete(a)
	s.AwaitGone(a)
	s.deployment("a", label("tenant", "third"))
	awaitKey("third")
	s.awaitOwners(config)
}

// Changing the references at admission would have the API server refuse this user's update.
func TestAUserWhoMayNotDeleteCanMarkAnObject(t *testing.T) {
	s := begin(t, shop)
	s.Create(
		&rbacv1.Role{
			ObjectMeta: s.Meta("editor"),
			Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "patch"}},
			},
		},
		&rbacv1.RoleBinding{
			ObjectMeta: s.Meta("editor"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "editor"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.Name}},
		})
	a := s.deployment("a")
	config := s.configMap("config", label("app", "a"))
	s.awaitOwners(config, a)
	testbed.Eventually(t, func() error { // The role takes a moment.
		_, err := s.Kubectl(t.Context(), "", "-n", s.Name, "--as", s.Name, "patch", "configmap", "config", "-p", keep)
		return err
	})
	s.awaitOwners(config)
}

func TestAMarkThatTheBackfillHasNotSeenIsHonoured(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	kept := s.configMap("kept", label("app", "a"), label(v1alpha1.LabelKeep, "true"))
	middle := s.configMap("middle", label("app", "a"))
	deep := s.secret("deep", label("config", "middle"), label(v1alpha1.LabelKeep, "true"))
	s.EditRing(shop + notServed) // It holds the backfill up.
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonSuspended)
	s.stampAsTheServer(kept, a)
	s.stampAsTheServer(deep, middle)

	s.delete(a)
	s.AwaitGone(a, middle)
	s.awaitCollector()
	s.expectAlive(kept, deep)
}

// The Deployment's controller copies the mark to the ReplicaSet, which goes with the Deployment all the same.
func TestAMarkedOwnerStillWaitsForWhatItControls(t *testing.T) {
	s := begin(t, shop+"- {group: apps, resource: replicasets, owners: [{group: apps, resource: deployments}]}")
	a := s.deployment("a", annotation("argocd.argoproj.io/sync-options", "Prune=false"))
	testbed.Eventually(t, func() error {
		return testbed.Contains(s.MustKubectl("", "get", "replicasets", "-o", "yaml"), "Prune=false")
	})
	s.delete(a)
	s.awaitEvent(a, "DependentDeleted: Deleted ReplicaSet/a-")
}

func TestAChildOfAnUnlistedControllerGoesWithThatController(t *testing.T) {
	s := begin(t, shop)
	a, controller := s.deployment("a"), create(s, &corev1.ServiceAccount{ObjectMeta: s.Meta("controller")})
	born := s.configMap("born", label("app", "a"), controlledBy(controller))
	testbed.Equal(t, "the references at admission", len(born.OwnerReferences), 1)
	stamped := s.configMap("stamped", label("app", "a"), controlledBy(controller))
	s.stampAsTheServer(stamped, a)
	adopted := s.configMap("adopted", label("app", "a"))
	s.awaitOwners(adopted, a)
	controlledBy(controller)(adopted)
	testbed.Must(t, s.Client.Update(t.Context(), adopted))

	s.awaitOwners(stamped, controller)
	s.awaitOwners(adopted, controller)
	s.expectPartitionOf(a, born, stamped, adopted)
	s.delete(controller)
	s.AwaitGone(born, stamped, adopted)
}

func claim(m metav1.ObjectMeta) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: m, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		},
	}}
}

func TestAStatefulSetsClaimsFollowItsPolicy(t *testing.T) {
	s := begin(t, shop+`- {group: apps, resource: statefulsets, finalizer: {}}
- resource: persistentvolumeclaims
  owners:
  - {group: apps, resource: statefulsets, nameExpression: "object.metadata.labels['set']"}
  - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}`)
	statefulSet := func(
		name string, whenDeleted appsv1.PersistentVolumeClaimRetentionPolicyType, pods ...string,
	) (*appsv1.StatefulSet, *corev1.PersistentVolumeClaim) {
		template := testbed.Deployment(s.Meta("")).Spec.Template
		template.Labels = s.Meta("", pods...).Labels
		set := create(s, &appsv1.StatefulSet{ObjectMeta: s.Meta(name), Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*claim(metav1.ObjectMeta{Name: "data"})},
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: whenDeleted,
			},
		}})
		return set, claim(s.Meta("data-" + name + "-0"))
	}
	a := s.deployment("a")
	retains, retained := statefulSet("retains", appsv1.RetainPersistentVolumeClaimRetentionPolicyType, "set", "retains")
	deletes, deleted := statefulSet("deletes", appsv1.DeletePersistentVolumeClaimRetentionPolicyType, "set", "deletes")
	_, foreign := statefulSet("foreign", appsv1.RetainPersistentVolumeClaimRetentionPolicyType, "app", "a")
	s.expectPartitionOf(retains, retained)
	s.expectPartitionOf(deletes, deleted)
	s.expectPartitionOf(a, foreign)
	s.awaitReconciled(retained, "True Stamped", "follows the StatefulSet's retention policy")
	testbed.Equal(t, "the backfill's writes", s.Metric(server, "signet_backfill_writes_total"), 0)
	s.stampAsTheServer(foreign, a)
	s.awaitOwners(foreign)

	s.delete(retains)
	s.delete(deletes)
	s.delete(a)
	s.AwaitGone(retains, deletes, deleted, a)
	s.awaitCollector()
	s.expectAlive(retained, foreign)
}
