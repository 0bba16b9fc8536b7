package stamping

import (
	"fmt"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/policy"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAGeneratedName(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing)
	obj := testbed.Deployment(metav1.ObjectMeta{Namespace: s.Name, GenerateName: "a-"})
	s.Create(obj)
	testbed.Equal(t, "the stamps at admission", fmt.Sprint(obj.Labels, obj.Finalizers, obj.Annotations),
		fmt.Sprintf("map[] [%s] map[signet.dev/created-by:admin]", s.finalizer))
	s.AwaitLabel(obj, s.partition, s.deploymentPartition(obj.Name))
	s.awaitReconciled(obj, "True Stamped")
}

func TestAnOwnerThatComesLater(t *testing.T) {
	for name, key := range map[string]string{"default key": "", "own key": "'tenant'"} {
		t.Run(name, func(t *testing.T) {
			s := parallelScope(t)
			ring := s.StartRing(appRing)
			partition := s.deploymentPartition("a")
			if key != "" {
				s.Patch(ring, fmt.Sprintf(`{"spec":{"resources":[{"group":"apps","resource":"deployments","keyExpression":%q},
					{"resource":"configmaps",
						"owners":[{"group":"apps","resource":"deployments","nameExpression":"object.metadata.labels['app']"}]}]}}`, key))
				s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
				partition = partitionOf("tenant")
			}
			dependent, root := &corev1.ConfigMap{ObjectMeta: s.Meta("early", "app", "a")}, testbed.Deployment(s.Meta("a"))
			s.Create(dependent)
			testbed.Equal(t, "the partition without an owner", dependent.Labels[s.partition], s.deploymentPartition("a"))
			s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate) // So that only a watch can find it.

			s.Create(root)
			s.AwaitLabel(dependent, s.owner, string(root.UID))
			s.AwaitLabel(dependent, s.partition, partition)
			testbed.Equal(t, "the reference", fmt.Sprint(dependent.OwnerReferences),
				fmt.Sprint([]metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "a", UID: root.UID}}))
			s.awaitReconciled(root, "True Stamped", "ConfigMap/early")
		})
	}
}

func TestOldFamiliesAreStampedRootLast(t *testing.T) {
	s := parallelScope(t)
	const families = 10
	for i := range families {
		name := strconv.Itoa(i)
		middle := &corev1.ConfigMap{ObjectMeta: s.Meta(name, "app", name)}
		s.Create(testbed.Deployment(s.Meta(name)), middle)
		leaf := &corev1.Secret{ObjectMeta: s.Meta(name)}
		leaf.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: middle.UID}}
		s.Create(leaf)
	}
	s.StartRing(`
members: {type: Leases, namespace: $SCOPE}
resources:
- {group: apps, resource: deployments, finalizer: {name: example.com/operator}, recordCreator: true}
- {resource: configmaps,
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]}
- {resource: secrets, owners: [{resource: configmaps}]}`)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)

	for i := range families {
		m := s.Meta(strconv.Itoa(i))
		root, last := &appsv1.Deployment{ObjectMeta: m}, 0
		// These kinds share one etcd, so their resourceVersions give the order of the writes.
		for _, obj := range []client.Object{&corev1.Secret{ObjectMeta: m}, &corev1.ConfigMap{ObjectMeta: m}, root} {
			s.AwaitLabel(obj, s.partition, s.deploymentPartition(m.Name))
			version, _ := strconv.Atoi(obj.GetResourceVersion())
			if version <= last {
				t.Errorf("%T %s was stamped before its dependent", obj, m.Name)
			}
			last = version
		}
		testbed.Equal(t, "the root's finalizers and creator", fmt.Sprint(root.Finalizers, root.Annotations),
			"[example.com/operator] map[]")
	}
	testbed.Eventually(t, func() error {
		metrics, _ := server.Metrics(t.Context())
		return testbed.Contains(metrics, fmt.Sprintf("signet_backfill_writes_total{ring=%q} %d\n", s.Name, 3*families))
	})
}

func TestARelabelledNamespaceComesIn(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-other"}}
	obj := testbed.Deployment(metav1.ObjectMeta{Namespace: namespace.Name, Name: "a"})
	s.Create(namespace, obj)
	testbed.Equal(t, "the labels outside", len(obj.Labels), 0)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)

	s.Patch(namespace, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, testbed.ScopeLabel, s.Name))
	s.AwaitLabel(obj, s.partition, partitionOf("apps/Deployment/"+namespace.Name+"/a"))
}

func TestAStampChangedThroughStatusIsRepaired(t *testing.T) {
	s := parallelScope(t)
	s.StartRing("resources: [{resource: pods}]")
	pod := &corev1.Pod{ObjectMeta: s.Meta("a"), Spec: testbed.Deployment(metav1.ObjectMeta{}).Spec.Template.Spec}
	s.Create(pod)
	right, before := pod.Labels[s.partition], pod.DeepCopy()
	number, _ := strconv.Atoi(right)
	pod.Labels[s.partition] = strconv.Itoa((number + 1) % 360)
	testbed.Must(t, s.Client.Status().Patch(t.Context(), pod, client.MergeFrom(before)))
	if pod.Labels[s.partition] == right {
		t.Fatal("the write did not get past the webhook")
	}
	s.AwaitLabel(pod, s.partition, right)
}

func TestAnObjectThatCannotBePatchedShowsInStatus(t *testing.T) {
	s := parallelScope(t)
	locked := &corev1.ConfigMap{ObjectMeta: s.Meta("locked"), Data: map[string]string{"password": "hunter2"}}
	free := &corev1.ConfigMap{ObjectMeta: s.Meta("free")}
	s.Create(locked, free)
	update := func() error { return s.Client.Update(t.Context(), locked, client.DryRunAll) }
	removePolicy := policy.Enforce(t, s.Scope,
		`{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [locked]}`,
		`{expression: "false", messageExpression: "string(object.data.password)"}`, update)
	testbed.Must(t, testbed.Contains(fmt.Sprint(update()), "hunter2"))

	s.StartRing("resources: [{resource: configmaps}]")
	status := fmt.Sprint(s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonFailing).Status)
	testbed.Must(t, testbed.Contains(status, "ConfigMap "+s.Name+"/locked", "422"))
	if testbed.Contains(status+server.Log(), "hunter2") == nil {
		t.Error("the object's data is in the Ring's status or the log")
	}
	s.AwaitLabel(free, s.partition, partitionOf("/ConfigMap/"+s.Name+"/free"))

	removePolicy()
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
}

// The test bed's API server has OwnerReferencesPermissionEnforcement on.
func TestTheRightToChangeAnOwnerIsNamed(t *testing.T) {
	s := parallelScope(t)
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("a")},
		parse(t, "{apiVersion: v1, kind: Endpoints, metadata: {name: a, namespace: "+s.Name+"}}"), parse(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %s, labels: {signet.dev/aggregate-to-server: "true"}}
rules: [{apiGroups: [""], resources: [configmaps, endpoints], verbs: [get, list, watch, patch]}]`, s.Name)))
	s.CreateRing(
		`resources: [{resource: configmaps}, {resource: endpoints, owners: [{resource: configmaps, nameExpression: ` +
			`object.metadata.name}]}]`,
	)
	testbed.Must(
		t, testbed.Contains(fmt.Sprint(s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonFailing).Status),
			"the right to delete endpoints"),
	)
}
