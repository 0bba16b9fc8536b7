//go:build compat

package compat

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/chaos/checker"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const partitions = 12

// ringSpec takes the members, the roots' group and resource, and the finalizer. Secrets are the
// dependents. ServiceAccounts are roots with the default key.
const ringSpec = `
partitions: 12
members: %s
resources:
- {%s, finalizer: %s, recordCreator: true, keyExpression: "object.metadata.labels['key']"}
- {resource: secrets, finalizer: %[3]s, owners: [{%[2]s, nameExpression: "object.metadata.labels['owner']"}]}
- {resource: serviceaccounts, recordCreator: true}`

const (
	builtinMembers = "{type: Builtin}"
	leasesMembers  = "{type: Leases, namespace: $SCOPE}"
	namedMembers   = "{type: Named, label: example.com/shard, names: [a, b, c]}"
)

// placedMembers has what format version 2 added to a table: weights, pools and a pinned key.
const placedMembers = `{type: Named, label: example.com/placed, names: [a, b, c], weights: {a: 3}}
placement:
  pools:
  - {name: pinned, names: [d], keys: [/ServiceAccount/$SCOPE/family-1]}
  - {name: canary, names: [e], percent: 25}`

// ring is a Ring and the objects of its namespace.
type ring struct {
	*testbed.Scope
	t       *testing.T
	members v1alpha1.Members
}

// startRing creates a Ring with those members, and a family in each partition.
func startRing(t *testing.T, cluster *testbed.Cluster, members string) ring {
	r := ring{Scope: cluster.NewScope(t), t: t}
	roots, finalizer := "resource: configmaps", "{name: "+history.Finalizer+"}"
	if members == builtinMembers {
		roots, finalizer = "group: apps, resource: deployments", "{}"
	}
	r.members = r.StartRing(fmt.Sprintf(ringSpec, members, roots, finalizer)).Spec.Members
	r.awaitWebhook()
	for p := range partitions {
		r.createFamily(fmt.Sprint("family-", p), p)
	}
	r.Create(&corev1.Secret{ObjectMeta: r.Meta("owner-missing", history.LabelOwner, "nobody")}, &corev1.Secret{
		ObjectMeta: r.Meta("unowned"),
	})
	return r
}

// startPlacedRing returns once the pinned key's object is on its pool's shard.
func startPlacedRing(t *testing.T, cluster *testbed.Cluster) ring {
	r := startRing(t, cluster, placedMembers)
	r.AwaitLabel(&corev1.ServiceAccount{ObjectMeta: r.Meta("family-1")}, r.members.Label, "d")
	testbed.Equal(t, "the pinned keys", len(r.Ring().Status.PinnedKeys), 1)
	return r
}

func (r ring) awaitWebhook() {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		probe := &corev1.ServiceAccount{ObjectMeta: r.Meta("probe")}
		if err := r.Client.Create(r.t.Context(), probe, client.DryRunAll); err != nil {
			return err
		}
		return testbed.Contains(fmt.Sprint(probe.Labels), v1alpha1.PartitionLabel(r.Name))
	})
}

func (r ring) root(m metav1.ObjectMeta) client.Object {
	if r.members.Type == v1alpha1.MembersBuiltin {
		return testbed.Deployment(m)
	}
	return &corev1.ConfigMap{ObjectMeta: m}
}

func keyIn(partition int) string {
	for i := 0; ; i++ {
		if key := strconv.Itoa(i); v1alpha1.PartitionOf(key, partitions) == partition {
			return key
		}
	}
}

// createFamily creates one object of each kind. Members work on the root all the time, so that a
// second worker shows as an overlap.
func (r ring) createFamily(name string, partition int) {
	root := r.Meta(name, "key", keyIn(partition), history.LabelBusy, "true")
	dependent := r.Meta(name, history.LabelOwner, name)
	metav1.SetMetaDataAnnotation(&root, history.AnnotationEdit, "1")
	metav1.SetMetaDataAnnotation(&dependent, history.AnnotationEdit, "1")
	if r.members.Type == v1alpha1.MembersNamed { // No member runs that could answer an edit.
		root.Annotations, dependent.Annotations = nil, nil
	}
	r.Create(r.root(root), &corev1.Secret{ObjectMeta: dependent}, &corev1.ServiceAccount{ObjectMeta: r.Meta(name)})
}

// list returns the Ring's objects of one kind.
func (r ring) list(example client.Object) []unstructured.Unstructured {
	r.t.Helper()
	kind, err := r.Client.GroupVersionKindFor(example)
	testbed.Must(r.t, err)
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	testbed.Must(r.t, r.Client.List(r.t.Context(), list, client.InNamespace(r.Name)))
	return list.Items
}

// objects returns all of the Ring's objects by "Kind/name", with their resourceVersions.
func (r ring) objects() map[string]map[string]any {
	all := map[string]map[string]any{}
	for _, example := range []client.Object{r.root(metav1.ObjectMeta{}), &corev1.Secret{}, &corev1.ServiceAccount{}} {
		for _, obj := range r.list(example) {
			all[obj.GetKind()+"/"+obj.GetName()] = obj.Object
		}
	}
	return all
}

// awaitRest waits until every object has its stamps and its member's answer, and the Ring says so.
func (r ring) awaitRest() {
	r.t.Helper()
	convert := func(example client.Object) []checker.Object {
		items := r.list(example)
		objects := make([]checker.Object, len(items))
		for i, item := range items {
			testbed.Must(r.t, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &objects[i]))
		}
		return objects
	}
	testbed.Eventually(r.t, func() error {
		state := checker.Ring{
			Name: r.Name, Partitions: partitions, KeyLabel: "key", RootKind: "/ConfigMap",
			Roots: convert(r.root(metav1.ObjectMeta{})), Dependents: convert(&corev1.Secret{}),
		}
		if r.members.Type == v1alpha1.MembersBuiltin {
			state.Builtin, state.RootKind = true, "apps/Deployment"
		}
		if verdict := checker.AtRest(nil, []checker.Ring{state}); len(verdict) > 0 {
			return errors.New(verdict.String())
		}
		for _, obj := range r.list(&corev1.ServiceAccount{}) {
			if labels := obj.GetLabels(); labels[v1alpha1.PartitionLabel(r.Name)] == "" ||
				(r.members.Type == v1alpha1.MembersNamed && labels[r.members.Label] == "") {
				return fmt.Errorf("ServiceAccount %s has labels %v", obj.GetName(), labels)
			}
		}
		return nil
	})
	r.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
}
