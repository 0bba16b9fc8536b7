// Package deletion_test tests the built-in controller, and the ways out of a Ring, against the real
// garbage collector and workload controllers.
package deletion_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	backfillRate = 20
	foreign      = "example.com/foreign"
	pause        = `{"metadata":{"labels":{"signet.dev/paused":"true"}}}`
	resume       = `{"metadata":{"labels":{"signet.dev/paused":null}}}`

	// shop has three levels: a Deployment, the ConfigMaps labelled app, the Secrets labelled config.
	shop = `
resources:
- {group: apps, resource: deployments, finalizer: {timeout: 10m}, recordCreator: true}
- resource: configmaps
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
- resource: secrets
  owners: [{resource: configmaps, nameExpression: "object.metadata.labels['config']"}]
`
	// notServed, added to a spec's resources, makes the Ring not ready.
	notServed = "- {group: example.com, resource: nothings}\n"
)

var (
	cluster *testbed.Cluster
	// Only tests that do not run in parallel may replace the server.
	server *testbed.Server
)

func TestMain(m *testing.M) {
	opts := testbed.Options{
		Workloads: true, CRDs: []string{testbed.Path("test/lifecycle/testdata/crds.yaml"), "testdata/crds.yaml"},
	}
	testbed.Main(m, opts, func(ctx context.Context, c *testbed.Cluster) error {
		cluster = c
		return startServer(ctx)
	})
}

func startServer(ctx context.Context) (err error) {
	server, err = cluster.StartServer(ctx, fmt.Sprint("--backfill-rate=", backfillRate))
	return err
}

type scope struct {
	*testbed.Scope
	t *testing.T
}

// begin starts a parallel test with a Ring that lists Deployments.
func begin(t *testing.T, spec string) scope {
	t.Parallel()
	return startRing(t, spec)
}

func startRing(t *testing.T, spec string) scope {
	s := scope{cluster.NewScope(t), t}
	s.StartRing(spec)
	s.awaitAdmission()
	return s
}

// awaitAdmission waits until the API server calls the Ring's webhook.
func (s scope) awaitAdmission() {
	testbed.Eventually(s.t, func() error {
		probe := testbed.Deployment(s.Meta("probe"))
		if err := s.Client.Create(s.t.Context(), probe, client.DryRunAll); err != nil ||
			probe.Labels[v1alpha1.PartitionLabel(s.Name)] != "" {
			return err
		}
		return errors.New("a new Deployment gets no partition")
	})
}

func create[T client.Object](s scope, obj T, changes ...func(client.Object)) T {
	s.t.Helper()
	for _, change := range changes {
		change(obj)
	}
	s.Create(obj)
	return obj
}

func (s scope) deployment(name string, changes ...func(client.Object)) *appsv1.Deployment {
	return create(s, testbed.Deployment(s.Meta(name)), changes...)
}

func (s scope) configMap(name string, changes ...func(client.Object)) *corev1.ConfigMap {
	return create(s, &corev1.ConfigMap{ObjectMeta: s.Meta(name)}, changes...)
}

func (s scope) secret(name string, changes ...func(client.Object)) *corev1.Secret {
	return create(s, &corev1.Secret{ObjectMeta: s.Meta(name)}, changes...)
}

func label(key, value string) func(client.Object) {
	return func(obj client.Object) { obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{key: value})) }
}

func finalizer(name string) func(client.Object) {
	return func(obj client.Object) { obj.SetFinalizers(append(obj.GetFinalizers(), name)) }
}

func reference(owner client.Object) metav1.OwnerReference {
	kind, _ := cluster.Client.GroupVersionKindFor(owner) // The API server refuses a reference without one.
	return metav1.OwnerReference{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID(),
	}
}

func refersTo(ref metav1.OwnerReference) func(client.Object) {
	return func(obj client.Object) { obj.SetOwnerReferences(append(obj.GetOwnerReferences(), ref)) }
}

func ownedBy(owner client.Object) func(client.Object) { return refersTo(reference(owner)) }

func controlledBy(owner client.Object) func(client.Object) {
	ref := reference(owner)
	ref.Controller, ref.BlockOwnerDeletion = new(true), new(true)
	return refersTo(ref)
}

func (s scope) delete(obj client.Object, opts ...client.DeleteOption) {
	s.t.Helper()
	testbed.Must(s.t, s.Client.Delete(s.t.Context(), obj, opts...))
}

// letGo removes the foreign finalizer, which is an object's first.
func (s scope) letGo(obj client.Object) {
	s.t.Helper()
	patch := `[{"op":"test","path":"/metadata/finalizers/0","value":"` + foreign +
		`"},{"op":"remove","path":"/metadata/finalizers/0"}]`
	testbed.Must(s.t, s.Client.Patch(s.t.Context(), obj, client.RawPatch(types.JSONPatchType, []byte(patch))))
}

func (s scope) read(obj client.Object) {
	s.t.Helper()
	testbed.Must(s.t, s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj))
}

func (s scope) expectAlive(objects ...client.Object) {
	s.t.Helper()
	for _, obj := range objects {
		s.read(obj)
		if obj.GetDeletionTimestamp() != nil {
			s.t.Errorf("%s is being deleted", obj.GetName())
		}
	}
}

func (s scope) awaitDeleting(obj client.Object) {
	s.t.Helper()
	s.Await(obj, func() error {
		if obj.GetDeletionTimestamp() == nil {
			return fmt.Errorf("%s is not being deleted", obj.GetName())
		}
		return nil
	})
}

func (s scope) awaitOwners(obj client.Object, owners ...client.Object) {
	s.t.Helper()
	s.Await(obj, func() error {
		if !slices.EqualFunc(obj.GetOwnerReferences(), owners, func(ref metav1.OwnerReference, owner client.Object) bool {
			return ref.UID == owner.GetUID()
		}) {
			return fmt.Errorf("%s has the owners %v", obj.GetName(), obj.GetOwnerReferences())
		}
		return nil
	})
}

// condition returns the object's Reconciled condition as "status reason: message", or nothing.
func (s scope) condition(obj client.Object) string {
	s.t.Helper()
	ref, whole := reference(obj), &unstructured.Unstructured{}
	whole.SetAPIVersion(ref.APIVersion)
	whole.SetKind(ref.Kind)
	testbed.Must(s.t, s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(obj), whole))
	conditions, _, _ := unstructured.NestedSlice(whole.Object, "status", "conditions")
	for _, item := range conditions {
		if c := item.(map[string]any); c["type"] == v1alpha1.ReconciledCondition(s.Name) {
			return fmt.Sprintf("%s %s: %s", c["status"], c["reason"], c["message"])
		}
	}
	return ""
}

func (s scope) awaitReconciled(obj client.Object, parts ...string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if got := s.condition(obj); testbed.Contains(got, parts...) != nil {
			return fmt.Errorf("%s has the condition %q, want %q", obj.GetName(), got, parts)
		}
		return nil
	})
}

// events returns the object's Events as "type reason: note".
func (s scope) events(obj client.Object) (found []string) {
	s.t.Helper()
	var list eventsv1.EventList
	testbed.Must(s.t, s.Client.List(s.t.Context(), &list, client.InNamespace(obj.GetNamespace()), client.MatchingFields{
		"regarding.uid": string(obj.GetUID()),
	}))
	for _, e := range list.Items {
		found = append(found, fmt.Sprintf("%s %s: %s", e.Type, e.Reason, e.Note))
	}
	return found
}

func (s scope) awaitEvent(obj client.Object, parts ...string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if got := s.events(obj); !slices.ContainsFunc(got, func(e string) bool {
			return testbed.Contains(e, parts...) == nil
		}) {
			return fmt.Errorf("%s has the Events %q, want %q", obj.GetName(), got, parts)
		}
		return nil
	})
}

func (s scope) awaitMetric(name string, value int) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		text, err := server.Metrics(s.t.Context())
		if want := fmt.Sprintf("%s{ring=%q} %d\n", name, s.Name, value); err == nil && !strings.Contains(text, want) {
			return fmt.Errorf("the metrics lack %s", want)
		}
		return err
	})
}

// awaitCollector has the garbage collector delete a new object, so it has seen what came before.
func (s scope) awaitCollector() {
	s.t.Helper()
	s.AwaitGone(s.configMap("canary",
		refersTo(metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: "none", UID: types.UID(s.Name)})))
}

func (s scope) awaitFinalizers(obj client.Object, finalizers ...string) {
	s.t.Helper()
	s.Await(obj, func() error {
		if !slices.Equal(obj.GetFinalizers(), finalizers) {
			return fmt.Errorf("%s has the finalizers %v, want %v", obj.GetName(), obj.GetFinalizers(), finalizers)
		}
		return nil
	})
}

func (s scope) awaitPartition(obj client.Object) {
	s.t.Helper()
	s.Await(obj, func() error { return testbed.Contains(fmt.Sprint(obj.GetLabels()), v1alpha1.PartitionLabel(s.Name)) })
}
