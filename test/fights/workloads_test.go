package fights_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const creatorsRing = `
failurePolicy: Fail
resources:
- {group: apps, resource: deployments, recordCreator: true}
- {group: apps, resource: replicasets, recordCreator: true, owners: [{group: apps, resource: deployments}]}
`

func TestAReplicaSetHasItsDeploymentsCreator(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(creatorsRing)
	web := testbed.Deployment(s.Meta("web"))
	web.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType // A rolling update would wait for a ready Pod.
	testbed.Must(t, s.ClientOf(s.User("alice", "system:masters")).Create(t.Context(), web))
	awaitRevision := func(revision string) {
		t.Helper()
		s.Await(web, func() error {
			return testbed.Contains("<"+web.Annotations["deployment.kubernetes.io/revision"]+">", "<"+revision+">")
		})
	}
	awaitRevision("1")
	s.MustKubectl("", "set", "image", "deployment/web", "main=example.com/image:2")
	awaitRevision("2")
	s.MustKubectl("", "rollout", "undo", "deployment/web")
	awaitRevision("3")
	s.MustKubectl("", "scale", "deployment/web", "--replicas=3")
	s.Await(web, func() error { return testbed.Contains(fmt.Sprint(web.Status.UpdatedReplicas), "3") })
	// None of this would have failed with the server down.
	testbed.Equal(t, "the updates that reached the webhook",
		s.Metric(server, "signet_admission_requests_total", `operation="UPDATE"`), 0)

	var sets appsv1.ReplicaSetList
	testbed.Must(t, s.Client.List(t.Context(), &sets, client.InNamespace(s.Name)))
	testbed.Equal(t, "the ReplicaSets", len(sets.Items), 2)
	for _, set := range sets.Items {
		testbed.Equal(t, "the creator", set.Annotations[v1alpha1.AnnotationCreatedBy], "alice")
		s.Patch(&set, `{"metadata":{"annotations":{"signet.dev/created-by":"bob"}}}`)
		testbed.Equal(t, "the creator after an edit", set.Annotations[v1alpha1.AnnotationCreatedBy], "alice")
	}
}

func TestATenantCannotPassOnACreator(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(creatorsRing)
	web := testbed.Deployment(s.Meta("web"))
	testbed.Must(t, s.ClientOf(s.User("alice", "system:masters")).Create(t.Context(), web))
	s.Create(&rbacv1.RoleBinding{
		ObjectMeta: s.Meta("tenant"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.Name}},
	})
	tenant := s.ClientOf(s.User(s.Name))

	set := &appsv1.ReplicaSet{
		ObjectMeta: s.Meta("forged"), Spec: appsv1.ReplicaSetSpec{Selector: web.Spec.Selector, Template: web.Spec.Template},
	}
	set.Annotations = map[string]string{v1alpha1.AnnotationCreatedBy: "alice"}
	set.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(web, appsv1.SchemeGroupVersion.WithKind("Deployment")),
	}
	// The binding takes a moment.
	testbed.Eventually(t, func() error { return tenant.Create(t.Context(), set, client.DryRunAll) })
	testbed.Equal(t, "the creator", set.Annotations[v1alpha1.AnnotationCreatedBy], s.Name)
}

// These are the kinds whose labels default to their template's.
func TestAnObjectWithoutLabelsKeepsItsDefaultOnes(t *testing.T) {
	s, plain := parallelScope(t), newScope(t)
	s.StartRing(
		"resources: [{group: batch, resource: jobs, finalizer: {}, recordCreator: true}, {resource: " +
			"replicationcontrollers, finalizer: {}}]",
	)
	const (
		job = "{apiVersion: batch/v1, kind: Job, metadata: {%s}, spec: {%s template: {metadata: {%s}, spec: " +
			"{restartPolicy: Never, containers: [{name: a, image: a}]}}}}"
		controller = "{apiVersion: v1, kind: ReplicationController, metadata: {%s}, spec: {%s template: {metadata: {%s}, " +
			"spec: {containers: [{name: a, image: a}]}}}}"
	)
	for i, c := range []struct{ verb, kind, metadata, spec, template string }{
		{"create", job, "name: NAME", "", ""},
		{"create", job, "generateName: NAME", "", ""},
		{"create", job, "name: NAME", "", "labels: {app: a}"},
		{"create", job, "name: NAME, labels: {own: label}", "", "labels: {app: a}"},
		{
			"create", job, "name: NAME", "manualSelector: true, selector: {matchLabels: {app: manual}},",
			"labels: {app: manual}",
		},
		{"apply", job, "name: NAME", "", "labels: {app: a}"},
		{"apply", job, "name: NAME, labels: {app: a}", "", "labels: {app: a}"},
		{"apply --server-side", job, "name: NAME", "", ""},
		{"apply --server-side", job, "name: NAME", "", "labels: {app: a}"},
		{"apply --server-side", job, "name: NAME, labels: {app: a}", "", "labels: {app: a}"},
		{"create", controller, "name: NAME", "", "labels: {app: controller}"},
	} {
		manifest := strings.ReplaceAll(fmt.Sprintf(c.kind, c.metadata, c.spec, c.template), "NAME", fmt.Sprint("case", i))
		write := func(s scope) (obj client.Object, describe func() string) {
			obj = (&batchv1.Job{})
			if c.kind == controller {
				obj = &corev1.ReplicationController{}
			}
			obj.SetNamespace(s.Name)
			obj.SetName(s.MustKubectl("---\n"+manifest,
				append(strings.Fields(c.verb), "-f-", "-o", "jsonpath={.metadata.name}")...))
			s.Await(obj, func() error { return nil })
			return obj, func() string {
				delete(obj.GetLabels(), s.partition)
				return strings.NewReplacer(obj.GetName(), "NAME", string(obj.GetUID()), "UID").
					Replace("<" + labels.Set(obj.GetLabels()).String() + ">")
			}
		}
		_, want := write(plain)
		obj, got := write(s)
		s.Await(obj, func() error {
			if obj.GetLabels()[s.partition] == "" {
				return fmt.Errorf("kubectl %s of %s: no partition", c.verb, manifest)
			}
			if err := testbed.Contains(got(), want()); err != nil {
				return fmt.Errorf("kubectl %s of %s: %w", c.verb, manifest, err)
			}
			return nil
		})
	}
}
