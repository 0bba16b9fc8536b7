package named_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// exampleLabel marks the namespaces that the examples' tests share.
const exampleLabel = "test.example/examples"

func readExample(t *testing.T, dir, file string) *v1alpha1.Ring {
	t.Helper()
	text, err := os.ReadFile(testbed.Path("examples/" + dir + "/" + file))
	testbed.Must(t, err)
	example := &v1alpha1.Ring{}
	testbed.Must(t, yaml.UnmarshalStrict(text, example))
	return example
}

// applyExample applies a shipped Ring with its own role, and returns it with its shard label.
func applyExample(t *testing.T, dir, file string) (ring, string) {
	t.Helper()
	example := readExample(t, dir, file)
	testbed.Eventually(t, func() error {
		if err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(example),
			&v1alpha1.Ring{}); !apierrors.IsNotFound(err) {
			return cmp.Or(err, errors.New("the Ring of an earlier run is still there"))
		}
		return nil
	})
	kubectl(t, "", "apply", "-f", testbed.Path("examples/"+dir+"/rbac.yaml"), "-f", testbed.Path("examples/"+dir+"/"+file))
	t.Cleanup(func() { removeExample(t, example) })
	return ring(example.Name), example.Spec.Members.Label
}

// removeExample lets a test, whose names are fixed, run again on the same cluster.
func removeExample(t *testing.T, example *v1alpha1.Ring) {
	ctx := context.Background()
	var namespaces corev1.NamespaceList
	testbed.Must(t, cluster.Client.List(ctx, &namespaces, client.HasLabels{exampleLabel}))
	for _, res := range example.Spec.Resources {
		kind := kindOf(t, res)
		for _, namespace := range namespaces.Items {
			testbed.Must(t, cluster.Client.DeleteAllOf(ctx, newObject(t, kind.GroupVersion().String(), kind.Kind, "", "", ""),
				client.InNamespace(namespace.Name)))
		}
	}
	testbed.Must(t, cluster.Client.Delete(ctx, example))
}

func kindOf(t *testing.T, res v1alpha1.Resource) schema.GroupVersionKind {
	t.Helper()
	kind, err := cluster.Client.RESTMapper().KindFor(res.GroupResource().WithVersion(""))
	testbed.Must(t, err)
	return kind
}

func createNamespace(t *testing.T, name string) string {
	t.Helper()
	namespace := &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{exampleLabel: "true"}},
	}
	testbed.Must(t, client.IgnoreAlreadyExists(cluster.Client.Create(t.Context(), namespace)))
	return name
}

// checkScaling checks that groups of objects were admitted onto one shard each, and that they move
// together when a shard is added and when one is removed.
func checkScaling(t *testing.T, r ring, label string, groups []family) {
	t.Helper()
	testbed.Must(t, r.checkPlaces(t, slices.Concat(groups...)...))
	testbed.Must(t, r.check(t, groups...))
	testbed.Equal(t, "shards in use", shardsOf(groups, label), "shard1 shard2")
	for _, names := range [][]string{{"shard1", "shard2", "shard3"}, {"shard2", "shard3"}} {
		h := record(t, groups...)
		r.setNames(t, names...)
		r.awaitBackfill(t)
		testbed.Must(t, r.check(t, groups...))
		if len(h.checkMoves(t, label, groups)) == 0 {
			t.Errorf("nothing moved for the shards %v", names)
		}
	}
}

// createInNamespaces creates an object of each namespaced resource that can be a root, in several namespaces.
// The namespaces' names are fixed, so that it is known that they spread over the shards.
func createInNamespaces(t *testing.T, r ring) (groups []family) {
	t.Helper()
	var kinds []schema.GroupVersionKind
	for _, res := range r.get(t).Spec.Resources {
		namespaced, err := apiutil.IsGVKNamespaced(kindOf(t, res), cluster.Client.RESTMapper())
		testbed.Must(t, err)
		if namespaced && (len(res.Owners) == 0 || res.WhenUnowned == v1alpha1.UnownedRoot) {
			kinds = append(kinds, kindOf(t, res))
		}
	}
	generated := func(kind schema.GroupVersionKind, namespace string) object {
		return newObject(t, kind.GroupVersion().String(), kind.Kind, namespace, "", "metadata: {generateName: generated-}")
	}
	r.awaitWebhook(t, generated(kinds[0], metav1.NamespaceDefault))
	for i := range 6 {
		namespace, group := createNamespace(t, fmt.Sprint("team-", i)), family{}
		for _, kind := range kinds {
			group = append(group, create(t, generated(kind, namespace)))
		}
		groups = append(groups, group)
	}
	return groups
}

func (f family) ofKind(kind string) object {
	return f[slices.IndexFunc(f, func(obj object) bool { return obj.GetKind() == kind })]
}

func TestArgoWorkflowsExample(t *testing.T) {
	t.Parallel()
	const api = "argoproj.io/v1alpha1"
	r, label := applyExample(t, "argo-workflows", "ring.yaml")
	groups := createInNamespaces(t, r)
	pod := func(namespace, name string) object {
		return newObject(t, "v1", "Pod", namespace, name, "spec: {containers: [{name: main, image: example.com/image}]}")
	}
	for i, group := range groups {
		workflow := group.ofKind("Workflow")
		namespace := workflow.GetNamespace()
		// An executor labels its result with the instanceID that it was started with.
		result := labelled(newObject(t, api, "WorkflowTaskResult", namespace, "step", ""),
			map[string]string{label: "removed"})
		task := create(t, controlledBy(workflow, newObject(t, api, "WorkflowArtifactGCTask", namespace, "artifacts", "")))
		groups[i] = append(group, create(t, controlledBy(workflow, pod(namespace, "step"))),
			create(t, controlledBy(workflow, result)),
			task, create(t, controlledBy(task, pod(namespace, "artifacts"))))
	}
	bystander := create(t, pod(groups[0][0].GetNamespace(), "bystander"))
	template := newObject(t, api, "ClusterWorkflowTemplate", "", "", "metadata: {generateName: shared-}")
	create(t, labelled(template, map[string]string{label: "shard1"}))
	checkScaling(t, r, label, groups)
	testbed.Equal(t, "shard of a Pod that no Workflow owns", labelOf(t, bystander, label), "")
	testbed.Equal(t, "shard of a ClusterWorkflowTemplate that was labelled by hand", labelOf(t, template, label), "shard1")
}

// TestClusterAPIExample is not parallel, because it and the migration's test each end by deleting the other's
// ConfigMaps.
func TestClusterAPIExample(t *testing.T) {
	r, label := applyExample(t, "cluster-api", "ring.yaml")
	groups := createInNamespaces(t, r)
	extension := create(t, newObject(t, "runtime.cluster.x-k8s.io/v1beta2", "ExtensionConfig", "", "extension", ""))
	testbed.Must(t, r.checkPlaces(t, extension))
	for i, group := range groups {
		// A set adopts a ConfigMap that exists already, and not as its controller.
		set := group.ofKind("ClusterResourceSet")
		addon := create(t, newObject(t, "v1", "ConfigMap", set.GetNamespace(), "addon", ""))
		patch(t, addon, fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q}]}}`,
			set.GetAPIVersion(), set.GetKind(), set.GetName(), set.GetUID()))
		groups[i] = append(group, addon)
	}
	r.awaitPlaces(t, groups...)
	bystander := create(t, newObject(t, "v1", "ConfigMap", groups[0][0].GetNamespace(), "bystander", ""))
	checkScaling(t, r, label, groups)
	testbed.Must(t, r.check(t, family{extension}))
	testbed.Equal(t, "shard of a ConfigMap that no set owns", labelOf(t, bystander, label), "")
}

func TestMigratingFromControllerSharding(t *testing.T) {
	t.Parallel()
	members := readExample(t, "controller-sharding", "ring.yaml").Spec.Members
	createNamespace(t, members.Namespace)
	f := newFleet(t, members)
	defer f.start("example-1").stop()
	defer f.start("example-2").stop()
	families := createFamilies(t, createNamespace(t, "example"), 12, map[string]string{members.Label: "example-1"})
	// The old sharder was removed in the middle of this drain, which leaves the root on no shard.
	patch(t, families[0][0], fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}}}`, members.DrainLabel))
	h := record(t, families[1:]...)

	r, _ := applyExample(t, "controller-sharding", "ring.yaml")
	r.awaitShards(t, "example-1", "example-2")
	f.awaitWork(r, families)
	if h.checkDrains(t, members, "example-1", families[1:]) == 0 {
		t.Error("nothing moved to the second shard")
	}
}

func TestARingWaitsForAMissingCRD(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	const members = "\nmembers: {type: Named, label: shard.example/$SCOPE, names: [a]}"
	s.Grant(v1alpha1.Resource{Resource: "secrets"})
	s.CreateRing("resources: [{resource: secrets}, {group: missing.example, resource: widgets}]" + members)
	r := ring(s.Name)
	testbed.Must(t, testbed.Contains(r.await(t, v1alpha1.ConditionReady, v1alpha1.ReasonResourceNotFound),
		"widgets.missing.example"))
	root := create(t, newObject(t, "v1", "Secret", s.Name, "root", ""))
	testbed.Equal(t, "shard while the Ring is not ready", labelOf(t, root, shardLabel(s)), "")

	s.EditRing("resources: [{resource: secrets}]" + members)
	r.awaitPlaces(t, family{root})
}
