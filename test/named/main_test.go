// Package named_test runs Named rings, and the example Rings, against a real API server.
package named_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	server  *testbed.Server
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{CRDs: []string{"testdata"}},
		func(ctx context.Context, c *testbed.Cluster) (err error) {
			cluster = c
			server, err = c.StartServer(ctx, "--leader-elect=false")
			return err
		})
}

// restartServer kills the server and starts another. Only tests that are not parallel may call it.
func restartServer(t *testing.T, args ...string) {
	t.Helper()
	server.Kill()
	var err error
	server, err = cluster.StartServer(context.Background(), append(args, "--leader-elect=false")...)
	testbed.Must(t, err)
}

func kubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := cluster.Kubectl(t.Context(), stdin, args...)
	testbed.Must(t, err)
	return out
}

type object = *unstructured.Unstructured

// newObject returns an object whose other fields are given as YAML.
func newObject(t *testing.T, apiVersion, kind, namespace, name, fields string) object {
	t.Helper()
	obj := &unstructured.Unstructured{Object: map[string]any{}}
	testbed.Must(t, yaml.Unmarshal([]byte("{"+fields+"}"), &obj.Object))
	obj.SetAPIVersion(apiVersion)
	obj.SetKind(kind)
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

func create(t *testing.T, obj object) object {
	t.Helper()
	testbed.Must(t, cluster.Client.Create(t.Context(), obj))
	return obj
}

func patch(t *testing.T, obj client.Object, mergePatch string) {
	t.Helper()
	testbed.Must(t, cluster.Client.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

func controlledBy(owner, obj object) object {
	obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	return obj
}

func labelled(obj object, labels map[string]string) object {
	obj.SetLabels(labels)
	return obj
}

// labelOf reads an object anew and returns one of its labels.
func labelOf(t *testing.T, obj object, label string) string {
	t.Helper()
	testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	return obj.GetLabels()[label]
}

func id(obj object) string { return obj.GetKind() + "/" + obj.GetNamespace() + "/" + obj.GetName() }

// freeze makes the API server refuse updates of one object until thaw is called. try sends one.
func freeze(t *testing.T, resource, name string, try func(noChange client.Patch) error) (thaw func()) {
	t.Helper()
	const api = "admissionregistration.k8s.io/v1"
	create(t, newObject(t, api, "ValidatingAdmissionPolicy", "", name, fmt.Sprintf(`spec: {
		matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE],
			resources: [%s], resourceNames: [%s]}]},
		validations: [{expression: "false", message: frozen}]}`, resource, name)))
	binding := create(t, newObject(t, api, "ValidatingAdmissionPolicyBinding", "", name,
		fmt.Sprintf("spec: {policyName: %s, validationActions: [Deny]}", name)))
	testbed.Eventually(t, func() error {
		if err := try(client.RawPatch(types.MergePatchType, []byte("{}"))); err == nil ||
			!strings.Contains(err.Error(), "frozen") {
			return errors.Join(errors.New("updates are not refused yet"), err)
		}
		return nil
	})
	return func() { testbed.Must(t, cluster.Client.Delete(t.Context(), binding)) }
}

// family is a Secret followed by the ConfigMaps that it controls.
type family []object

func createFamilies(t *testing.T, namespace string, n int, labels map[string]string) []family {
	t.Helper()
	families := make([]family, n)
	for i := range families {
		root := create(t, labelled(newObject(t, "v1", "Secret", namespace, fmt.Sprint("root-", i), ""), labels))
		families[i] = family{root, createDependent(t, root, "a", labels), createDependent(t, root, "b", labels)}
	}
	return families
}

func createDependent(t *testing.T, root object, suffix string, labels map[string]string) object {
	t.Helper()
	return create(
		t, labelled(controlledBy(root, newObject(t, "v1", "ConfigMap", root.GetNamespace(), root.GetName()+"-"+suffix, "")),
			labels),
	)
}

// ring is a Named ring, by name.
type ring string

func (r ring) get(t *testing.T) *v1alpha1.Ring {
	t.Helper()
	current := &v1alpha1.Ring{}
	testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: string(r)}, current))
	return current
}

func (r ring) setNames(t *testing.T, names ...string) {
	t.Helper()
	list, err := json.Marshal(names)
	testbed.Must(t, err)
	patch(t, r.get(t), fmt.Sprintf(`{"spec":{"members":{"names":%s}}}`, list))
}

// await waits until a condition of the current generation has a reason, and returns its message.
func (r ring) await(t *testing.T, conditionType, reason string) (message string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		current := r.get(t)
		c := meta.FindStatusCondition(current.Status.Conditions, conditionType)
		if c == nil || c.Reason != reason || c.ObservedGeneration != current.Generation {
			return fmt.Errorf("Ring %s has conditions %v, want %s with reason %s", r, current.Status.Conditions,
				conditionType, reason)
		}
		message = c.Message
		return nil
	})
	return message
}

func (r ring) awaitBackfill(t *testing.T) {
	t.Helper()
	r.await(t, v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
}

// awaitWebhook waits until the API server has the Ring's webhook label a dry run of probe.
func (r ring) awaitWebhook(t *testing.T, probe object) {
	t.Helper()
	r.await(t, v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
	testbed.Eventually(t, func() error {
		result := probe.DeepCopy()
		testbed.Must(t, cluster.Client.Create(t.Context(), result, client.DryRunAll))
		return r.checkPlaces(t, result)
	})
}

func (r ring) awaitShards(t *testing.T, want ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		var got []string
		for _, member := range r.get(t).Status.Members {
			got = append(got, member.Name)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the shards are %v, want %v", got, want)
		}
		return nil
	})
}

// checkPlaces fails unless each object, as given, is on the shard that holds its partition.
func (r ring) checkPlaces(t *testing.T, objects ...object) error {
	t.Helper()
	current := r.get(t)
	for _, obj := range objects {
		labels := obj.GetLabels()
		partition, placed := v1alpha1.ParsePartition(labels[v1alpha1.PartitionLabel(string(r))])
		onHolder := slices.ContainsFunc(current.Status.Members, func(m v1alpha1.MemberStatus) bool {
			held, err := v1alpha1.ParsePartitionSet(m.Partitions)
			return err == nil && held.Has(partition) && m.Name == labels[current.Spec.Members.Label]
		})
		if !placed || !onHolder || labels[current.Spec.Members.DrainLabel] != "" {
			return fmt.Errorf("%s has labels %v, but the table is %v", id(obj), labels, current.Status.Members)
		}
	}
	return nil
}

// check reads the families anew. It fails unless each is whole, and where the table says.
func (r ring) check(t *testing.T, families ...family) error {
	t.Helper()
	label := r.get(t).Spec.Members.Label
	for _, f := range families {
		for _, obj := range f {
			if shard := labelOf(t, obj, label); shard != f[0].GetLabels()[label] {
				return fmt.Errorf("%s is on %q, but %s on %q", id(obj), shard, id(f[0]), f[0].GetLabels()[label])
			}
		}
	}
	return r.checkPlaces(t, slices.Concat(families...)...)
}

func (r ring) awaitPlaces(t *testing.T, families ...family) {
	t.Helper()
	testbed.Eventually(t, func() error { return r.check(t, families...) })
}

// shardsOf returns the shards that the families' first objects were on when last read.
func shardsOf(families []family, label string) string {
	var shards []string
	for _, f := range families {
		shards = append(shards, f[0].GetLabels()[label])
	}
	slices.Sort(shards)
	return strings.Join(slices.Compact(shards), " ")
}
