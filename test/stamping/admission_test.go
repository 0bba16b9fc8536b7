package stamping

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestOursAreAddedAndTheirsSurvive(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing)
	boss := &corev1.ServiceAccount{ObjectMeta: s.Meta("boss")}
	s.Create(boss)
	theirs := []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: "boss", UID: boss.UID}}

	for name, m := range map[string]metav1.ObjectMeta{
		"none":  {},
		"empty": {Labels: map[string]string{}, Annotations: map[string]string{}},
		"theirs": {
			Labels: map[string]string{"a/b": "c"}, Annotations: map[string]string{"d/e": "f"},
			Finalizers: []string{"example.com/theirs"}, OwnerReferences: theirs,
		},
		"copied": {
			Labels:     map[string]string{s.partition: "999", v1alpha1.DrainLabel(s.Name): "released"},
			Finalizers: []string{s.finalizer},
		},
	} {
		m.Namespace, m.Name = s.Name, name
		root := testbed.Deployment(*m.DeepCopy())
		s.Create(root)
		labels := map[string]string{s.partition: s.deploymentPartition(name)}
		annotations := map[string]string{v1alpha1.AnnotationCreatedBy: "admin"}
		finalizers := []string{s.finalizer}
		if name == "theirs" {
			labels["a/b"], annotations["d/e"], finalizers = "c", "f", []string{"example.com/theirs", s.finalizer}
		}
		testbed.Equal(t, name, fmt.Sprint(root.Labels, root.Annotations, root.Finalizers, root.OwnerReferences),
			fmt.Sprint(labels, annotations, finalizers, m.OwnerReferences))

		dependent := &corev1.ConfigMap{ObjectMeta: s.Meta(name, "app", name)}
		dependent.OwnerReferences = slices.Clone(theirs)
		s.Create(dependent)
		ours := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: name, UID: root.UID}
		testbed.Equal(t, "the references", fmt.Sprint(dependent.OwnerReferences),
			fmt.Sprint(append(slices.Clone(theirs), ours)))
		testbed.Equal(t, "the dependent's labels", dependent.Labels[s.partition]+dependent.Labels[s.owner],
			s.deploymentPartition(name)+string(root.UID))

		again := &corev1.ConfigMap{ObjectMeta: *dependent.ObjectMeta.DeepCopy()}
		again.Name, again.UID, again.ResourceVersion = name+"-again", "", ""
		testbed.Must(t, s.Client.Create(t.Context(), again, client.DryRunAll))
		testbed.Equal(t, "a second pass", fmt.Sprint(again.Labels, again.OwnerReferences),
			fmt.Sprint(dependent.Labels, dependent.OwnerReferences))
	}
	// Each copy takes two calls: the guard removes its reference, and the other webhook stamps it again.
	testbed.Equal(t, "the calls",
		s.Metric(server, "signet_admission_requests_total", `operation="CREATE"`, `outcome="stamped"`), 4*(2+2))

	unowned := &corev1.ConfigMap{ObjectMeta: s.Meta("unowned")}
	s.Create(unowned)
	testbed.Equal(t, "an unowned dependent's labels", len(unowned.Labels), 0)
}

func TestEveryWayOfApplyingGivesTheSameStamps(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing)
	manifest := func(obj client.Object, apiVersion, kind string) string {
		obj.GetObjectKind().SetGroupVersionKind((&metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}).GroupVersionKind())
		out, err := yaml.Marshal(obj)
		testbed.Must(t, err)
		return string(out) + "---\n"
	}
	stamps := func(args ...string) []string {
		return append(
			args, "-o",
			`jsonpath={range `+
				`.items[*]}{.metadata.labels}{.metadata.finalizers}{.metadata.ownerReferences}{.metadata.annotations.signet\.dev/`+
				`created-by}{end}`,
		)
	}

	for name, apply := range map[string][]string{"client": {"apply", "-f-"}, "server": {"apply", "--server-side", "-f-"}} {
		// The dry run's dependent needs an owner that is there for the real run too.
		owner := testbed.Deployment(s.Meta(name + "-owner"))
		s.Create(owner)
		app := manifest(testbed.Deployment(s.Meta(name)), "apps/v1", "Deployment") +
			manifest(&corev1.ConfigMap{ObjectMeta: s.Meta(name, "app", owner.Name)}, "v1", "ConfigMap")

		first := s.MustKubectl(app, stamps(append(slices.Clone(apply), "--dry-run=server")...)...)
		testbed.Must(t, testbed.Contains(first, `"`+s.deploymentPartition(name)+`"`, s.finalizer, string(owner.UID), "admin"))
		for _, args := range [][]string{
			apply, apply,
			{
				"patch", "-f-", "--type=merge", "-p",
				fmt.Sprintf(`{"metadata":{"finalizers":null,"labels":{%q:"1"}}}`, s.partition),
			},
			{"replace", "-f-"},
		} {
			s.MustKubectl(app, args...)
			testbed.Equal(t, "the stamps after kubectl "+args[0], s.MustKubectl(app, stamps("get", "-f-")...), first)
		}
		s.MustKubectl(app, apply...)
		s.awaitReconciled(testbed.Deployment(s.Meta(name)), "True Stamped") // A write between diff's two reads would show.
		testbed.Equal(t, "the diff", s.MustKubectl(app, append([]string{"diff"}, apply[1:]...)...), "")
	}
}

func TestTheCreatorCannotBeChanged(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing + "objectSelector: {matchLabels: {in: scope}}")
	alice, bob := s.as("alice"), s.as("bob")
	claiming := func(name string, labels ...string) *appsv1.Deployment {
		obj := testbed.Deployment(s.Meta(name, labels...))
		obj.Annotations = map[string]string{v1alpha1.AnnotationCreatedBy: "bob"}
		return obj
	}
	creator := func(obj client.Object) string { return obj.GetAnnotations()[v1alpha1.AnnotationCreatedBy] }

	obj := claiming("a", "in", "scope")
	testbed.Must(t, alice.Create(t.Context(), obj))
	testbed.Equal(t, "the creator", creator(obj), "alice")

	before := obj.DeepCopy()
	obj.Annotations[v1alpha1.AnnotationCreatedBy] = "bob"
	testbed.Must(t, bob.Patch(t.Context(), obj, client.MergeFrom(before)))
	testbed.Equal(t, "the creator after an edit", creator(obj), "alice")

	obj = testbed.Deployment(s.Meta("a", "in", "scope"))
	testbed.Must(t, bob.Update(t.Context(), obj))
	testbed.Equal(t, "the creator after a replace", creator(obj), "alice")

	outside := claiming("outside")
	testbed.Must(t, alice.Create(t.Context(), outside))
	testbed.Equal(t, "a creator claimed outside the selector", creator(outside), "")
	s.Patch(outside, `{"metadata":{"annotations":{"signet.dev/created-by":"bob"}}}`)
	testbed.Equal(t, "a creator added outside the selector",
		fmt.Sprint(creator(outside), outside.Labels, outside.Finalizers), "map[] []")
}

func TestOurFinalizerNeverReturns(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing + "failurePolicy: Fail")
	obj := testbed.Deployment(s.Meta("a"))
	obj.Finalizers = []string{"example.com/theirs"}
	s.Create(obj)
	testbed.Equal(t, "the finalizers", len(obj.Finalizers), 2)

	testbed.Must(t, s.Client.Delete(t.Context(), obj))
	s.Await(obj, func() error { return testbed.Contains(fmt.Sprint(obj.Finalizers), "[example.com/theirs]") })
	s.Patch(obj, fmt.Sprintf(`{"metadata":{"labels":{"edited":"yes",%q:null}}}`, s.partition))
	s.AwaitLabel(obj, s.partition, s.deploymentPartition("a")) // The backfill has had its turn too.
	testbed.Equal(t, "the finalizers after an edit", fmt.Sprint(obj.Finalizers), "[example.com/theirs]")

	s.Patch(obj, `{"metadata":{"finalizers":null}}`)
	s.AwaitGone(obj)
	testbed.Equal(t, "the updates that reached the webhook", s.admissions("UPDATE"), 0)
}

func TestAPlainUpdateDoesNotReachTheWebhook(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(appRing)
	root, dependent := testbed.Deployment(s.Meta("a")), &corev1.ConfigMap{ObjectMeta: s.Meta("a", "app", "a")}
	s.Create(root, dependent)

	s.Patch(dependent, `{"data":{"key":"value"}}`)
	s.Patch(root, `{"spec":{"replicas":3},"metadata":{"labels":{"new":"label"},"annotations":{"new":"note"}}}`)
	testbed.Equal(t, "the updates that reached the webhook", s.admissions("UPDATE"), 0)

	s.Patch(dependent, fmt.Sprintf(`{"metadata":{"labels":{%q:"0"}}}`, s.partition))
	testbed.Equal(t, "the updates after touching a stamp", s.admissions("UPDATE"), 1)
	testbed.Equal(t, "the partition", dependent.Labels[s.partition], s.deploymentPartition("a"))
}

func TestAFailingExpressionWarnsAndUsesTheDefaultKey(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(`resources: [{resource: configmaps, version: v1, keyExpression: "string(int(object.data.tenant))"}]`)
	good := &corev1.ConfigMap{ObjectMeta: s.Meta("good"), Data: map[string]string{"tenant": "007"}}
	s.Create(good)
	testbed.Equal(t, "the partition", good.Labels[s.partition], partitionOf("7"))

	out := s.MustKubectl("", "create", "configmap", "bad", "--from-literal=tenant=seven", "-o",
		"jsonpath={.metadata.labels}")
	testbed.Must(t, testbed.Contains(out, `"`+partitionOf("/ConfigMap/"+s.Name+"/bad")+`"`, "Warning",
		"spec.resources[0].keyExpression failed"))
}

func TestAClusterScopedCustomResource(t *testing.T) {
	s := parallelScope(t)
	s.StartRing(`
objectSelector: {matchLabels: {scope: $SCOPE}}
resources:
- {group: test.example, resource: regions, version: v1,
  keyExpression: "object.apiVersion + object.spec.continent", finalizer: {}}
- resource: configmaps
  owners: [{group: test.example, resource: regions, nameExpression: "object.metadata.annotations['region']"}]`)
	// The request is in another version than the expression's.
	s.Create(
		parse(
			t,
			fmt.Sprintf(
				"{apiVersion: test.example/v1beta1, kind: Region, metadata: {name: %s, labels: {scope: %[1]s}}, spec: "+
					"{continent: eu}}", s.Name,
			),
		),
	)
	dependent := &corev1.ConfigMap{ObjectMeta: s.Meta("a")}
	dependent.Annotations = map[string]string{"region": s.Name}
	s.Create(dependent)
	testbed.Equal(t, "the dependent's partition", dependent.Labels[s.partition], partitionOf("test.example/v1eu"))

	region := parse(t, "{apiVersion: test.example/v1, kind: Region, metadata: {name: "+s.Name+"}}")
	s.awaitReconciled(region, "True Stamped", "1 dependent: ConfigMap/a")
	testbed.Must(t, s.Client.Delete(t.Context(), region))
	s.AwaitGone(region, dependent)
}

func TestSomeNamespacesAreNeverInScope(t *testing.T) {
	s := parallelScope(t)
	s.StartRing("resources: [{resource: serviceaccounts}]")
	for _, namespace := range []string{"kube-system", "kube-node-lease", testbed.Namespace} {
		s.MustKubectl("", "label", "namespace", namespace, testbed.ScopeLabel+"="+s.Name, "--overwrite")
		obj := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.Name}}
		s.Create(obj)
		testbed.Equal(t, "the labels in "+namespace, len(obj.Labels), 0)

		s.Patch(obj, fmt.Sprintf(`{"metadata":{"labels":{%q:"1"}}}`, s.partition))
		s.AwaitLabel(obj, s.partition, "")
	}
	testbed.Equal(t, "the requests that reached the webhook", s.admissions("CREATE")+s.admissions("UPDATE"), 0)
}

// awaitReconciled waits until "<status> <reason> <message>" of the object's condition has those parts.
func (s scope) awaitReconciled(obj client.Object, parts ...string) {
	s.t.Helper()
	kind, err := s.Client.GroupVersionKindFor(obj)
	testbed.Must(s.t, err)
	whole := &unstructured.Unstructured{}
	whole.SetGroupVersionKind(kind)
	whole.SetNamespace(obj.GetNamespace())
	whole.SetName(obj.GetName())
	s.Await(whole, func() error {
		conditions, _, _ := unstructured.NestedSlice(whole.Object, "status", "conditions")
		var text []string
		for _, item := range conditions {
			if c := item.(map[string]any); c["type"] == v1alpha1.ReconciledCondition(s.Name) {
				text = append(text, fmt.Sprint(c["status"], " ", c["reason"], " ", c["message"]))
			}
		}
		return testbed.Contains(strings.Join(text, "\n"), parts...)
	})
}
