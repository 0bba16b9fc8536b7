package deletion_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/plan"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	// leaderWorker has the shape of a LeaderWorkerSet, for which a Deployment stands.
	leaderWorker = `
resources:
- {resource: pods, owners: [{group: apps, resource: statefulsets}]}
- {group: apps, resource: statefulsets, owners: [{group: apps, resource: deployments}, {resource: pods}]}
- {group: apps, resource: deployments, finalizer: {timeout: 10m}, keyExpression: "object.metadata.labels['tenant']"}
`
	// nested has Deployments that own Deployments, by a reference or by the label parent.
	nested = `
resources:
- group: apps
  resource: deployments
  whenUnowned: Root
  finalizer: {timeout: 10m}
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['parent']"}]
`
	noCut = "No object is waiting for a stamp"
)

// setWithPod returns a new StatefulSet as it was admitted, and the Pod that its controller makes.
func (s scope) setWithPod(name string, owner client.Object) (*appsv1.StatefulSet, *corev1.Pod) {
	template := testbed.Deployment(s.Meta(name)).Spec.Template
	template.Labels = map[string]string{"set": name}
	set := create(s, &appsv1.StatefulSet{ObjectMeta: s.Meta(name), Spec: appsv1.StatefulSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
	}}, controlledBy(owner))
	pod := &corev1.Pod{ObjectMeta: s.Meta(name + "-0")}
	s.awaitOwners(pod, set)
	return set, pod
}

// leaderWorkerFamily returns five objects, each the controller of the next.
func (s scope) leaderWorkerFamily() []client.Object {
	root := s.deployment("root", label("tenant", "one"))
	leaders, leader := s.setWithPod("leaders", root)
	workers, worker := s.setWithPod("workers", leader)
	return []client.Object{root, leaders, leader, workers, worker}
}

func (s scope) partitionOf(key string) string {
	return strconv.Itoa(v1alpha1.PartitionOf(key, int(s.Ring().Spec.Partitions)))
}

func (s scope) awaitKey(key string, objects ...client.Object) {
	s.t.Helper()
	for _, obj := range objects {
		s.AwaitLabel(obj, v1alpha1.PartitionLabel(s.Name), s.partitionOf(key))
		s.AwaitLabel(obj, v1alpha1.DrainLabel(s.Name), "")
	}
}

func (s scope) defaultKey(deployment string) string {
	return "apps/Deployment/" + s.Name + "/" + deployment
}

// awaitBackfilled waits until the condition is true, with a message that ends so.
func (s scope) awaitBackfilled(suffix string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		c := meta.FindStatusCondition(s.Ring().Status.Conditions, v1alpha1.ConditionBackfilled)
		if c == nil || c.Status != metav1.ConditionTrue || !strings.HasSuffix(c.Message, suffix) {
			return fmt.Errorf("the condition is %v, want it true and ending in %q", c, suffix)
		}
		return nil
	})
}

func (s scope) awaitCut(obj client.Object, owner string) {
	s.t.Helper()
	s.awaitEvent(obj, "Warning OwnerCycle", "Deployment/"+owner)
	s.awaitBackfilled(
		fmt.Sprintf("1 object is treated as a root, to cut a cycle of owners: Deployment %s/%s does not follow Deployment/%s",
			s.Name, obj.GetName(), owner),
	)
}

func (s scope) setOwner(obj, owner client.Object) {
	s.t.Helper()
	ref, err := json.Marshal(reference(owner))
	testbed.Must(s.t, err)
	s.Patch(obj, fmt.Sprintf(`{"metadata":{"ownerReferences":[%s]}}`, ref))
}

func (s scope) plugin(stdin string, args ...string) string {
	s.t.Helper()
	binary, err := testbed.Build(s.t.Context(), "./cmd/kubectl-signet")
	testbed.Must(s.t, err)
	var stderr strings.Builder
	cmd := exec.CommandContext(s.t.Context(), binary,
		append(args, "--kubeconfig", s.Kubeconfig, "--cache-dir", s.t.TempDir(), "-n", s.Name)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%v: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

// expectPlanAgrees checks that the plugin would leave the objects as the server has, all of them under one key.
func (s scope) expectPlanAgrees(spec, key string, objects int) {
	s.t.Helper()
	ring := s.ParseRing(spec)
	ring.APIVersion, ring.Kind = "signet.dev/v1alpha1", "Ring"
	manifest, err := yaml.Marshal(ring)
	testbed.Must(s.t, err)
	var report plan.Report
	testbed.Must(s.t, json.Unmarshal([]byte(s.plugin(string(manifest), "plan", "-f", "-", "-o", "json")), &report))
	testbed.Equal(s.t, "objects to rewrite", report.Rings[0].Rewritten, 0)
	testbed.Equal(s.t, "keys", fmt.Sprint(report.Rings[0].HeaviestKeys),
		fmt.Sprintf("[{%s %s %d}]", key, s.partitionOf(key), objects))
}

func TestCycleOfKindsOnALeasesRing(t *testing.T) {
	t.Parallel()
	cluster.NewScope(t).StartRing(`
members: {type: Leases, namespace: $SCOPE}
resources:
- resource: configmaps
- {group: apps, resource: statefulsets, owners: [{resource: configmaps}, {resource: pods}]}
- {resource: pods, owners: [{group: apps, resource: statefulsets}]}
`)
}

func TestCycleOfKindsIsAdmittedMovedAndDeleted(t *testing.T) {
	s := begin(t, leaderWorker)
	family := s.leaderWorkerFamily()
	for _, obj := range family {
		testbed.Equal(t, "the first partition of "+obj.GetName(), obj.GetLabels()[v1alpha1.PartitionLabel(s.Name)],
			s.partitionOf("one"))
	}

	s.Patch(family[0], `{"metadata":{"labels":{"tenant":"two"}}}`)
	s.awaitKey("two", family[0])
	for _, obj := range family[1:] {
		s.read(obj)
		testbed.Equal(t, "once the root has moved, the partition of "+obj.GetName(),
			obj.GetLabels()[v1alpha1.PartitionLabel(s.Name)], s.partitionOf("two"))
	}
	s.awaitBackfilled(noCut)
	s.expectPlanAgrees(leaderWorker, "two", len(family))

	worker := family[4]
	s.Patch(worker, `{"metadata":{"finalizers":["`+foreign+`"]}}`)
	s.delete(family[0])
	s.awaitDeleting(worker)
	s.awaitReconciled(family[0], "DeletingDependents", "Pod/workers-0")
	s.letGo(worker)
	s.AwaitGone(family...)
}

func TestCycleOfKindsIsBackfilled(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	family := s.leaderWorkerFamily()
	s.StartRing(leaderWorker)
	s.awaitKey("one", family...)
	s.awaitBackfilled(noCut)
}

// A sweep puts off most of these dependents until their roots have moved, and half of them have no root to move them.
func TestManyDependentsInACycleOfKindsAreBackfilled(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	root := s.configMap("root")
	var family, orphans []client.Object
	for i := range 120 {
		family = append(family, s.configMap(fmt.Sprint("child-", i), ownedBy(root)))
		orphans = append(orphans, s.configMap(fmt.Sprint("orphan-", i), label("parent", "missing")))
	}
	s.StartRing(`
members: {type: Leases, namespace: $SCOPE}
resources:
- resource: configmaps
  whenUnowned: Root
  owners: [{resource: configmaps, nameExpression: "object.metadata.labels['parent']"}]
`)
	s.awaitBackfilled(noCut)
	for owner, dependents := range map[string][]client.Object{"root": family, "missing": orphans} {
		for _, obj := range dependents {
			s.read(obj)
			testbed.Equal(t, "the partition of "+obj.GetName(), obj.GetLabels()[v1alpha1.PartitionLabel(s.Name)],
				s.partitionOf("/ConfigMap/"+s.Name+"/"+owner))
		}
	}
}

func TestCycleOfReferencesIsCutUntilItIsBroken(t *testing.T) {
	s := begin(t, nested)
	c := s.deployment("c")
	a := s.deployment("a", ownedBy(c))
	b := s.deployment("b", ownedBy(a))
	s.awaitKey(s.defaultKey("c"), a, b, c)
	s.awaitBackfilled(noCut)

	// All three are in one partition, and neither edit is to the object at the cut.
	s.setOwner(c, b)
	s.awaitCut(a, "c")
	s.awaitKey(s.defaultKey("a"), a, b, c)
	s.awaitOwners(a, c)
	s.expectPlanAgrees(nested, s.defaultKey("a"), 3)
	testbed.Must(t, testbed.Contains(s.plugin("", "explain", "deployment/b"), "Deployment/c", "Deployment/a"))

	s.Patch(c, `{"metadata":{"ownerReferences":null}}`)
	s.awaitKey(s.defaultKey("c"), a, b, c)
	s.awaitBackfilled(noCut)
}

func TestCycleOfNamesIsCutUntilItIsBroken(t *testing.T) {
	s := begin(t, nested)
	b := s.deployment("b", label("parent", "a"))
	c := s.deployment("c", label("parent", "b"))
	a := s.deployment("a", label("parent", "c"))
	s.awaitCut(a, "c")
	s.awaitOwners(a)
	s.awaitOwners(b, a)
	s.awaitOwners(c, b)
	s.awaitKey(s.defaultKey("a"), a, b, c)
	s.awaitReconciled(a, "True Stamped", "its owners form a cycle")
	s.expectPlanAgrees(nested, s.defaultKey("a"), 3)

	s.Patch(c, `{"metadata":{"labels":{"parent":"c"}}}`)
	s.awaitOwners(a, c)
	s.awaitKey(s.defaultKey("c"), a, b, c)
	s.awaitBackfilled(noCut)

	s.delete(c)
	s.AwaitGone(a, b, c)
}

func TestCycleOlderThanTheRingIsCutAndDeleted(t *testing.T) {
	t.Parallel()
	s := scope{cluster.NewScope(t), t}
	a := s.deployment("a")
	b := s.deployment("b", ownedBy(a))
	c := s.deployment("c", ownedBy(b))
	s.setOwner(a, c)
	s.StartRing(nested)
	s.awaitCut(a, "c")
	s.awaitKey(s.defaultKey("a"), a, b, c)

	// Each has Signet's finalizer, whose timeout is longer than this wait.
	s.delete(b)
	s.AwaitGone(a, b, c)
	s.awaitBackfilled(noCut)
}

func TestCycleOfOneObject(t *testing.T) {
	s := begin(t, nested)
	a := s.deployment("a")
	s.setOwner(a, a)
	s.awaitCut(a, "a")
	s.delete(a)
	s.AwaitGone(a)
	s.awaitBackfilled(noCut)
}
