package equivalence_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// The Rings are in testdata/rings.yaml. Each selects the namespaces that have its name as their
// testbed.ScopeLabel.
var (
	fullRings = []string{"ignore", "fail"}
	allRings  = []string{"ignore", "fail", "no-pods"}
)

func startRings(ctx context.Context) error {
	if _, err := cluster.Kubectl(ctx, "", "apply", "-f",
		testbed.Path("test/equivalence/testdata/rings.yaml")); err != nil {
		return err
	}
	return testbed.Wait(ctx, func() error {
		for _, name := range allRings {
			ring := &v1alpha1.Ring{}
			if err := cluster.Client.Get(ctx, client.ObjectKey{Name: name}, ring); err != nil {
				return err
			}
			if !meta.IsStatusConditionTrue(ring.Status.Conditions, v1alpha1.ConditionReady) {
				return fmt.Errorf("the Ring %s is not ready: %v", name, ring.Status.Conditions)
			}
			if err := testbed.SharedEvenly(ring, 1); err != nil {
				return err
			}
		}
		return nil
	})
}

// namespace is one side of a comparison.
type namespace struct {
	name string
	// ring is empty in the namespace that the others are compared with.
	ring string
}

func (n namespace) String() string {
	if n.ring == "" {
		return "with no Ring"
	}
	return "under the Ring " + n.ring
}

// newNamespace creates a namespace, and waits until the API server calls its Ring's webhook.
func newNamespace(t *testing.T, ring string) namespace {
	t.Helper()
	created := &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "namespace-", Labels: map[string]string{testbed.ScopeLabel: ring}},
	}
	testbed.Must(t, cluster.Client.Create(t.Context(), created))
	testbed.Eventually(t, func() error {
		probe := testbed.Deployment(metav1.ObjectMeta{Namespace: created.Name, Name: "probe"})
		if err := cluster.Client.Create(t.Context(), probe, client.DryRunAll); err != nil || ring == "" ||
			len(probe.Finalizers) > 0 {
			return err
		}
		return fmt.Errorf("the Ring %s gives a new Deployment no finalizer", ring)
	})
	return namespace{name: created.Name, ring: ring}
}

// wantedOwner returns the object to which the Rings ask Signet to add a reference, or nil.
// A StatefulSet's claims, and objects that have a controller or a keep mark, get none.
func (s state) wantedOwner(obj client.Object) client.Object {
	switch obj.(type) {
	case *corev1.ConfigMap, *corev1.Service, *corev1.PersistentVolumeClaim:
	default:
		return nil
	}
	app := obj.GetLabels()["app"]
	if metav1.GetControllerOf(obj) != nil || obj.GetAnnotations()["helm.sh/resource-policy"] == "keep" ||
		strings.HasPrefix(obj.GetName(), "data-"+app+"-") {
		return nil
	}
	for _, owner := range s {
		if isWorkload(owner) && owner.GetName() == app {
			return owner
		}
	}
	return nil
}

func isWorkload(obj client.Object) bool {
	switch obj.(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet, *batchv1.Job, *batchv1.CronJob:
		return true
	}
	return false
}

// unstamped returns the stamps that are missing. Without this check a Ring that did nothing would
// pass, and a step could delete an owner before the backfill had given it its dependents.
func (s state) unstamped(ring string) (found []finding) {
	for _, obj := range s {
		_, placed := obj.GetLabels()[v1alpha1.PartitionLabel(ring)]
		_, hook := obj.GetAnnotations()["helm.sh/hook"] // A finalizer would be in the way of its next run.
		finalized := hook || slices.Contains(obj.GetFinalizers(), v1alpha1.ObjectFinalizer(ring))
		if isWorkload(obj) && (!placed || !finalized) {
			found = append(found, finding{nameOf(obj), "lacks its partition or its finalizer"})
		}
		if owner := s.wantedOwner(obj); owner != nil && !slices.ContainsFunc(obj.GetOwnerReferences(), refersTo(owner)) {
			found = append(found, finding{nameOf(obj), "lacks a reference to " + nameOf(owner)})
		}
	}
	return found
}

func refersTo(owner client.Object) func(metav1.OwnerReference) bool {
	return func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }
}

// unreported returns the Deployments and StatefulSets that lack Signet's condition. Signet may hold
// it back for some seconds, and a pause in the writes means nothing until it has come.
func (s state) unreported(ring string) (found []finding) {
	want := v1alpha1.ReconciledCondition(ring)
	for _, obj := range s {
		reported := true
		switch obj := obj.(type) {
		case *appsv1.Deployment:
			reported = slices.ContainsFunc(obj.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
				return string(c.Type) == want
			})
		case *appsv1.StatefulSet:
			reported = slices.ContainsFunc(obj.Status.Conditions, func(c appsv1.StatefulSetCondition) bool {
				return string(c.Type) == want
			})
		}
		if !reported {
			found = append(found, finding{nameOf(obj), "lacks Signet's condition"})
		}
	}
	return found
}
